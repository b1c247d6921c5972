#include "diagnose/explain/pod_events.h"

#include <ranges>

#include "base/text.h"
#include "diagnose/state/own_objects.h"
#include "report/cause.h"

namespace gpuslice::diagnose {
namespace {

// The event names each budget as NAMESPACE/NAME. Where they cannot be listed, it is believed.
bool BlamesBudgetsThatLetGo(Reader& reader, const std::string& message) {
  constexpr std::string_view kBeforeNames = "PodDisruptionBudget forbids evicting them: ";
  const std::size_t start = message.find(kBeforeNames);
  if (start == std::string::npos) return false;
  const auto budgets = reader.ListWhole({.resource = "poddisruptionbudgets", .group = "policy/v1"},
                                        "a PodDisruptionBudget that an event names may be gone");
  const std::vector<std::string> names = SplitWords(message.substr(start + kBeforeNames.size()));
  // The API server's own refusal names the victim, and any budget of its namespace may be the one.
  const bool names_victim = !names.empty() && names.front() == "for";
  return budgets && std::ranges::none_of(*budgets, [&](const Json& budget) {
           return names_victim ? message.contains(" " + TextAt(budget, "metadata", "namespace") + "/")
                               : std::ranges::contains(names, NameOf(budget));
         });
}

}  // namespace

std::vector<Json> EventsOf(Reader& reader, const Pod& pod) {
  const kube::Collection collection{
      .resource = "events", .field_selector = kube::FieldIs("involvedObject.uid", pod.uid), .ns = pod.ns};
  std::vector<Json> events =
      reader.ListWhole(collection, "the pod's events are not taken into account").value_or({});
  // Their times are in whole seconds, and by several clocks.
  std::ranges::stable_sort(events, {}, [](const Json& event) {
    return ParseInteger(TextAt(event, "metadata", "resourceVersion")).value_or(0);
  });
  return events;
}

TextMap LatestByReason(const std::vector<Json>& events) {
  TextMap messages;
  for (const Json& event : events) messages[TextAt(event, "reason")] = TextAt(event, "message");
  return messages;
}

std::string NewsOfPreemption(Reader& reader, const Pod& pod) {
  const std::vector<Json> events = EventsOf(reader, pod);
  for (const Json& event : events | std::views::reverse) {
    const std::string reason = TextAt(event, "reason");
    const std::string message = TextAt(event, "message");
    if (reason == "GPUPreempting" || reason == "GPUWouldPreempt") return message;
    if (reason == "GPUPreemptionBlocked") return BlamesBudgetsThatLetGo(reader, message) ? "" : message;
  }
  return "";
}

std::string NewsOfCards(Reader& reader, const Pod& pod) {
  const std::string said = ValueOf(LatestByReason(EventsOf(reader, pod)), report::kUnavailableEvent);
  return said.substr(0, said.find(report::kUnavailableEventEnd));
}

}  // namespace gpuslice::diagnose

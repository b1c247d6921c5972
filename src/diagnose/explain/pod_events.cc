#include "diagnose/explain/pod_events.h"

#include <ranges>

#include "base/text.h"
#include "diagnose/state/own_objects.h"
#include "report/cause.h"

namespace gpuslice::diagnose {
namespace {

// Where the budgets cannot be listed, the event is believed.
bool BlamesBudgetsThatLetGo(Reader& reader, const Json& event) {
  const std::vector<std::string> blamed =
      Split(TextAt(event, "metadata", "annotations", report::kBudgetsAnnotation), ',');
  if (blamed.empty()) return false;
  const auto budgets = reader.ListWhole({.resource = "poddisruptionbudgets", .group = "policy/v1"},
                                        "a PodDisruptionBudget that an event names may be gone");
  return budgets && std::ranges::none_of(*budgets, [&](const Json& budget) {
           return std::ranges::contains(blamed, NameOf(budget)) ||
                  std::ranges::contains(blamed, TextAt(budget, "metadata", "namespace") + "/*");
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
    std::string message = TextAt(event, "message");
    if (reason == "GPUPreempting" || reason == "GPUWouldPreempt") return message;
    if (reason == "GPUPreemptionBlocked") return BlamesBudgetsThatLetGo(reader, event) ? "" : message;
  }
  return "";
}

std::string NewsOfCards(Reader& reader, const Pod& pod) {
  const std::string said = ValueOf(LatestByReason(EventsOf(reader, pod)), report::kUnavailableEvent);
  return said.substr(0, said.find(report::kUnavailableEventEnd));
}

}  // namespace gpuslice::diagnose

#include "diagnose/state/own_objects.h"

#include <fmt/format.h>

#include "base/text.h"

namespace gpuslice::diagnose {
namespace {

// The status of the first container that waits or has failed, and that state. Null if there is none.
std::pair<const Json*, const Json*> FirstStuckContainer(const Json& pod) {
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& container : ItemsOf(At(pod, "status", list))) {
      const Json& state = At(container, "state");
      const bool has_failed = IntegerOf(At(state, "terminated", "exitCode")).value_or(0) != 0;
      const Json& why = At(state, has_failed ? "terminated" : "waiting");
      if (!why.is_null() && TextAt(why, "reason") != "PodInitializing") return {&container, &why};
    }
  }
  return {};
}

}  // namespace

std::string ComponentOf(const Json& object) {
  const Json& labels = At(object, "metadata", "labels");
  return TextOf(At(labels, "app.kubernetes.io/name")) == "gpuslice"
             ? TextAt(labels, "app.kubernetes.io/component")
             : "";
}

std::string NameOf(const Json& object) {
  return TextAt(object, "metadata", "namespace") + "/" + TextAt(object, "metadata", "name");
}

std::string ArgumentsFor(const Json& object) {
  return fmt::format("{} -n {}", ShellWord(TextAt(object, "metadata", "name")),
                     ShellWord(TextAt(object, "metadata", "namespace")));
}

std::string FlagIn(const Json& spec, std::string_view flag) {
  const std::string start = std::string(flag) + "=";
  std::string value;
  for (const Json& container : ItemsOf(At(spec, "containers"))) {
    for (const Json& word : ItemsOf(At(container, "command"))) {
      if (TextOf(word).starts_with(start)) value = TextOf(word).substr(start.size());
    }
  }
  return value;
}

bool IsReady(const Json& pod) {
  return TextAt(ConditionOf(pod, "Ready"), "status") == "True" &&
         At(pod, "metadata", "deletionTimestamp").is_null();
}

std::string LastStartOf(const Json& pod) {
  std::string last;
  for (const Json& container : ItemsOf(At(pod, "status", "containerStatuses")))
    last = std::max(last, TextAt(container, "state", "running", "startedAt"));
  return last;
}

const Json& TerminationOf(const Json& pod) {
  static const Json kNone;
  const std::span<const Json> containers = ItemsOf(At(pod, "status", "containerStatuses"));
  return containers.empty() ? kNone : At(containers.front(), "state", "terminated");
}

std::string TroubleOf(const Json& pod) {
  const auto [container, state] = FirstStuckContainer(pod);
  if (container == nullptr) return Shorten(TextAt(ConditionOf(pod, "PodScheduled"), "message"), 400);
  const Json& code = At(*state, "exitCode");
  const std::string message =
      FirstOf({TextAt(*state, "message"), code.is_null() ? "" : "exit code " + ToText(code)});
  return fmt::format("container {} is in the state {}{}", TextAt(*container, "name"),
                     TextAt(*state, "reason"), message.empty() ? "" : " (" + Shorten(message, 400) + ")");
}

std::string StuckReasonOf(const Json& pod) {
  const Json* state = FirstStuckContainer(pod).second;
  return state != nullptr ? TextAt(*state, "reason") : "";
}

}  // namespace gpuslice::diagnose

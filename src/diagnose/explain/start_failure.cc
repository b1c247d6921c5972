#include "diagnose/explain/start_failure.h"

#include <fmt/format.h>

#include <array>

#include "api/pod.h"
#include "base/text.h"
#include "diagnose/state/install.h"
#include "diagnose/state/own_objects.h"
#include "diagnose/state/own_pods.h"

namespace gpuslice::diagnose {
namespace {

struct RuntimeError {
  std::string container;  // Empty for the pod's sandbox.
  std::string message;
};

std::optional<RuntimeError> RuntimeErrorOf(const Json& pod, const std::string& sandbox_message) {
  // Under any other reason, the message is the container's own.
  constexpr auto kReasons = std::to_array<std::string_view>(
      {"StartError", "RunContainerError", "CreateContainerError", "ContainerCannotRun"});
  bool is_being_created = false;
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& status : ItemsOf(At(pod, "status", list))) {
      const Json& waiting = At(status, "state", "waiting");
      const Json& ended = At(status, waiting.is_null() ? "state" : "lastState", "terminated");
      for (const Json* state : {&waiting, &ended}) {
        if (std::ranges::contains(kReasons, TextOf(At(*state, "reason"))))
          return RuntimeError{.container = TextAt(status, "name"), .message = TextAt(*state, "message")};
      }
      is_being_created = is_being_created || !waiting.is_null();
    }
  }
  // The event outlives its cause. A pod gets its address with its sandbox.
  const bool lacks_sandbox = At(pod, "status", "podIP").is_null() || At(pod, "spec", "hostNetwork") == true;
  if (!is_being_created || !lacks_sandbox || sandbox_message.empty()) return std::nullopt;
  return RuntimeError{.message = sandbox_message};
}

// Without the wrappings that the kubelet, containerd and runc put before it.
std::string RuntimesOwnWords(const std::string& message) {
  for (const char* start : {"unresolvable CDI", "nvidia-container-cli", "no runtime for"}) {
    if (const std::size_t at = message.find(start); at != std::string::npos)
      return Shorten(Trim(message.substr(at)), 300);
  }
  return Shorten(message, 500);
}

struct Symptom {
  const ClusterState& cluster;
  const std::string& node;
  const std::string& message;

  [[nodiscard]] bool Has(std::string_view words) const { return message.contains(words); }

  [[nodiscard]] std::string SetMode(const std::string& mode) const {
    return ChangeAgent(cluster, node, "agent.nvidiaRuntimeMode=" + mode, "--nvidia-runtime-mode=" + mode);
  }
};

Advice AdviceOnCdiDevice(const Symptom& it) {
  const Json* agent = AgentPodOn(it.cluster, it.node);
  const bool asks_engine =
      agent != nullptr && FlagIn(At(*agent, "spec"), "--device-list-strategy").starts_with("cdi-");
  if (asks_engine || it.Has("CDI device injection failed")) {
    return {.cause = "the node has no CDI specification that names the card",
            .remedy =
                "on the node, run nvidia-ctk cdi generate --device-name-strategy=uuid "
                "--output=/etc/cdi/nvidia.yaml, or else " +
                ChangeAgent(it.cluster, it.node, "agent.deviceListStrategy=envvar",
                            "--device-list-strategy=envvar")};
  }
  if (it.Has("/gpu=all")) {
    return {.cause = "NVIDIA's toolkit has not written its CDI specification on the node",
            .remedy =
                "see the logs of the GPU Operator's nvidia-container-toolkit-daemonset, or run "
                "nvidia-ctk cdi generate on the node"};
  }
  if (it.Has("runtime.nvidia.com/")) {
    return {.cause = "NVIDIA's container toolkit is older than 1.15",
            .remedy = "upgrade the toolkit, or else " + it.SetMode("legacy")};
  }
  return {.cause = "NVIDIA's runtime is in cdi mode, where it does not take a bare UUID",
          .remedy = it.SetMode("cdi")};
}

// What is wrong with the node or the install, if the message is about GPUs at all.
std::optional<Advice> AdviceOnRuntime(const Symptom& it) {
  if (it.Has("exec: \"")) return std::nullopt;  // The pod's own command, whatever words it has.
  if (it.Has("unresolvable CDI devices")) return AdviceOnCdiDevice(it);
  if (it.Has("runtime.nvidia.com/") && it.Has("unknown device")) {
    return Advice{.cause = "NVIDIA's runtime uses its legacy hook, which does not take a CDI name",
                  .remedy = it.SetMode("legacy")};
  }
  if (it.Has("no runtime for") || it.Has("failed to find runtime handler")) {
    return Advice{
        .cause = "the node's container runtime has no handler for the pod's RuntimeClass",
        .remedy =
            "on the node, run nvidia-ctk runtime configure --runtime=containerd (or crio) and restart that "
            "runtime, or set the chart's value runtimeClassName to a class that the node has"};
  }
  if (it.Has("/dev/nvidia") && it.Has("no such file")) {
    return Advice{.cause = "the node lacks a device node of the driver",
                  .remedy =
                      "run nvidia-smi on the node, which makes the device nodes, and check the chart's "
                      "value driverRoot"};
  }
  if (it.Has("nvidia-container") || it.Has("nvidia-cdi-hook") || it.Has("nvidia-ctk") || it.Has("CDI")) {
    return Advice{.cause = "NVIDIA's driver or container toolkit fails on the node",
                  .remedy = "make nvidia-smi and nvidia-ctk cdi generate work on the node"};
  }
  return std::nullopt;
}

// What the pod's owner can mend, for an error that AdviceOnRuntime knows.
std::optional<Advice> AdviceOnPod(const Symptom& it, const Json& pod, const std::string& container) {
  if (it.Has("requirement error")) {
    return Advice{.cause = "its image needs a newer driver than the node has",
                  .remedy = "use an image for an older CUDA, or upgrade the node's driver"};
  }
  const std::vector<ContainerRequest> asking = ReadPod(pod).request.containers;
  const auto request = std::ranges::find(asking, container, &ContainerRequest::name);
  if (request != asking.end() && request->overrides_visible_devices) {
    return Advice{.cause = "it sets NVIDIA_VISIBLE_DEVICES itself",
                  .remedy = "remove that variable from its env"};
  }
  const Json* agent = AgentPodOn(it.cluster, it.node);
  const std::string agents = agent != nullptr ? TextAt(*agent, "spec", "runtimeClassName") : "";
  if (agents.empty() || agents == TextAt(pod, "spec", "runtimeClassName")) return std::nullopt;
  return Advice{.cause = "the pod does not use the RuntimeClass that gpuslice is set up for",
                .remedy = "set the pod's runtimeClassName to " + agents};
}

}  // namespace

std::optional<StartFailure> WhyCannotStart(const ClusterState& cluster, const Json& pod,
                                           const std::string& sandbox_message) {
  const std::optional<RuntimeError> error = RuntimeErrorOf(pod, sandbox_message);
  // With that text, gpushare's own plugin says that it found no card booked.
  if (!error || error->message.contains("no-gpu-has-")) return std::nullopt;
  const bool is_agent = ComponentOf(pod) == "agent";
  if (!is_agent && !AsksForGpu(ReadPod(pod))) return std::nullopt;
  const std::string node = TextAt(pod, "spec", "nodeName");
  const Symptom symptom{.cluster = cluster, .node = node, .message = error->message};
  const std::optional<Advice> on_runtime = AdviceOnRuntime(symptom);
  if (!on_runtime) return std::nullopt;
  const std::optional<Advice> on_pod = is_agent ? std::nullopt : AdviceOnPod(symptom, pod, error->container);
  Advice advice = on_pod.value_or(*on_runtime);
  advice.cause = fmt::format("{} cannot start on {}, because {} ({})",
                             error->container.empty() ? "its sandbox" : "container " + error->container, node,
                             advice.cause, RuntimesOwnWords(error->message));
  // The kubelet keeps the agent's reply for as long as the pod lives.
  if (!on_pod && !is_agent) {
    advice.remedy =
        PredatesAgent(cluster, pod)
            ? "create the pod again, because it got its card from an earlier agent; if that fails "
              "too, " +
                  advice.remedy
            : advice.remedy + "; then create the pod again";
  }
  return StartFailure{.advice = std::move(advice), .is_pods_own = on_pod.has_value()};
}

bool HasLogs(const Json& pod) {
  if (RuntimeErrorOf(pod, "")) return false;
  const std::string stuck = StuckReasonOf(pod);
  if (stuck.contains("Image") || stuck.contains("Creat") || stuck == "ContainerStatusUnknown") return false;
  return !ItemsOf(At(pod, "status", "containerStatuses")).empty();
}

std::string RemedyWithoutLogs(const Json& pod, const std::string& sandbox_message) {
  // The first whose words the kubelet's reason, or the runtime's error, has.
  constexpr auto kRemedies = std::to_array<std::pair<std::string_view, const char*>>({
      {"executable file not found", "correct the container's command, or use an image that has that program"},
      {"no command specified", "give the container a command, or use an image that has an entrypoint"},
      {"exec format error", "use an image that is built for the node's architecture"},
      {"exec: \"",
       "correct the container's command, which must name a file of the image that its user may run"},
      {"chdir to cwd", "correct the container's workingDir"},
      {"error mounting",
       "correct the volumeMount that the error names; a file cannot be mounted on a folder, nor a folder on "
       "a file"},
      {"OOM-killed", "raise the container's limit on memory, which needs a unit, as in 512Mi"},
      {"ErrImageNeverPull", "load the image on the node, or change the container's imagePullPolicy"},
      {"InvalidImageName", "correct the image's name"},
      {"ImagePull",
       "check the image's name and tag, the pod's imagePullSecrets, and that the node reaches the registry"},
      {"CreateContainerConfigError",
       "create the Secret or ConfigMap that the error names, or correct the container's env or "
       "securityContext"},
  });
  const std::string error = StartErrorOf(pod, sandbox_message);
  const std::string said = StuckReasonOf(pod) + " " + error;
  const auto* known =
      std::ranges::find_if(kRemedies, [&](const auto& entry) { return said.contains(entry.first); });
  if (known != kRemedies.end()) return known->second;
  if (!error.empty()) {
    return "correct what the runtime's error names, in the pod's spec or on the node, then create the pod "
           "again";
  }
  return "see kubectl describe pod " + ArgumentsFor(pod);
}

std::string StartErrorOf(const Json& pod, const std::string& sandbox_message) {
  return RuntimeErrorOf(pod, sandbox_message).value_or(RuntimeError()).message;
}

bool PredatesAgent(const ClusterState& cluster, const Json& pod) {
  const Json* agent = AgentPodOn(cluster, TextAt(pod, "spec", "nodeName"));
  return agent != nullptr && TextAt(pod, "status", "startTime") < LastStartOf(*agent);
}

std::string ChangeAgent(const ClusterState& cluster, const std::string& node, const std::string& value,
                        const std::string& flag) {
  const Json* agent = AgentPodOn(cluster, node);
  return agent != nullptr
             ? UpgradeOfPod(*agent, "--set " + value)
             : fmt::format("restart the node's gpuslice-agent with {} (in the chart, {})", flag, value);
}

}  // namespace gpuslice::diagnose

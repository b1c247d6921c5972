#include "placement/judge.h"

namespace gpuslice {
namespace {

std::expected<void, Refusal> CheckServed(const ContainerRequest& container, const Node& node) {
  if (node.has_agent && !node.spellings.contains(container.spelling)) {
    return Refuse(Refusal::Cause::kSpellingOff, ToString(container.spelling));
  }
  bool has_trigger = false;
  for (const auto& [resource, count] : container.devices) {
    if (!node.offered.contains(resource)) return Refuse(Refusal::Cause::kNotOffered, resource);
    has_trigger = has_trigger || !node.status_only.contains(resource);
  }
  if (has_trigger || container.devices.empty()) return {};
  return Refuse(Refusal::Cause::kNoTrigger, container.devices.begin()->first);
}

std::expected<Fit, Refusal> JudgeOurs(const Pod& pod, const Node& node, const Ledger& ledger,
                                      const Loads& booked, const Policy& policy, SearchBudget& budget) {
  if (pod.request.flaw.empty() && !node.cards.empty()) {
    for (const ContainerRequest& container : pod.request.containers) {
      if (auto served = CheckServed(container, node); !served)
        return std::unexpected(std::move(served.error()));
    }
  }
  auto fit = Place(pod.request, node, booked, policy, budget);
  if (!fit) return fit;
  // kube-scheduler is told to ignore amounts, and the kubelet would fail a pod that it has no devices for.
  for (const auto& [resource, count] : DevicesOf(pod.request)) {
    const std::int64_t left =
        CountOf(node.offered, resource) - ledger.DevicesTakenOn(node, resource, pod.uid);
    if (count > left) return Refuse(Refusal::Cause::kDevicesTaken, resource, std::max<std::int64_t>(left, 0));
  }
  return fit;
}

}  // namespace

std::expected<Fit, Refusal> Judge(const Pod& pod, const Node& node, const Ledger& ledger, const Loads& booked,
                                  const Policy& policy, SearchBudget& budget) {
  if (!node.has_nvidia_plugin) return JudgeOurs(pod, node, ledger, booked, policy, budget);
  const Pod ours = OurPartOf(pod, node);
  return AsksForGpu(ours) ? JudgeOurs(ours, node, ledger, booked, policy, budget) : Fit{};
}

}  // namespace gpuslice

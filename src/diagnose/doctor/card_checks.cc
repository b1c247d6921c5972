#include <fmt/format.h>

#include "api/compat/gpushare.h"
#include "api/pod.h"
#include "api/records.h"
#include "base/text.h"
#include "diagnose/doctor/checks.h"

namespace gpuslice::diagnose {
namespace {

void ForEachGpuPod(const ClusterState& cluster, const std::function<void(const Pod&, const Node&)>& visit) {
  for (const Node* node : cluster.ledger.Nodes()) {
    for (const Pod* pod : cluster.ledger.PodsOn(node->name)) {
      if (AsksForGpu(*pod) && !node->cards.empty() && AsksForGpu(OurPartOf(*pod, *node))) visit(*pod, *node);
    }
  }
}

std::string DeleteCommand(const Pod& pod) {
  return fmt::format("kubectl delete pod {} -n {}", ShellWord(pod.name), ShellWord(pod.ns));
}

// Bookings that pass a card's size are settled at admission. Only pods that have started can run it out of
// memory.
void CheckOverbooked(const DoctorContext& context, const NodeInfo& info, std::size_t position, Check& check) {
  const Node& node = info.node;
  const Card& card = node.cards[position];
  Bytes started;
  const Pod* smallest = nullptr;
  Bytes least(Bytes::kMost);
  for (const Pod* pod : context.cluster.ledger.PodsOn(node.name)) {
    const Bytes share = AsksForGpu(*pod) ? ChargeOf(*pod, node)[position].memory : Bytes();
    if (pod->phase == Phase::kStarted && Locate(*pod, node)) started += share;
    if (share > Bytes() && share < least) std::tie(smallest, least) = std::pair(pod, share);
  }
  const Bytes booked = info.occupancy.booked[position].memory;
  const MemoryUnit unit = UnitFor({booked, card.size});
  check.Add(
      started > card.size, fmt::format("card {} of {}", report::NumberOf(card), TitleOf(node)),
      fmt::format("it is overbooked: {} of its {}", ToString(booked, unit), ToString(card.size, unit)),
      smallest != nullptr ? DeleteCommand(*smallest) : "kubectl gpuslice status " + ShellWord(node.name));
}

std::string ReopenCommand(const Node& node, const Card& card) {
  if (card.withdrawn) {
    return fmt::format("kubectl edit configmap {} -n {}", ShellWord("unhealthy-gpu-" + node.name),
                       gpushare::kWithdrawalsNamespace);
  }
  if (!card.healthy && !card.remedy.empty()) return card.remedy;
  if (card.cordoned)
    return fmt::format("kubectl gpuslice uncordon {} {}", ShellWord(node.name), IndexOf(card));
  return card.healthy ? "it is excluded, and leaves when its pods have ended"
                      : "check it with nvidia-smi; it returns by itself once it has no fault";
}

void CheckCondition(const Node& node, const Card& card, Check& check) {
  if (!TakesPods(card)) {
    const std::string closed = card.cordoned ? "cordoned" : "closed";
    check.Warn(
        fmt::format("card {} of {}", report::NumberOf(card), TitleOf(node)),
        (card.healthy && card.cordon_reason.empty() ? "it is " + closed : report::RemarksOn(card).front()) +
            ", and takes no new pods",
        ReopenCommand(node, card));
  }
  if (card.foreign > Bytes()) {
    check.Warn(fmt::format("card {} of {}", report::NumberOf(card), TitleOf(node)),
               report::RemarksOn(card).back(),
               card.withheld > Bytes() ? "find them with nvidia-smi on the node"
                                       : "end them, or start the agent with --subtract-foreign-memory");
  }
}

}  // namespace

Check CheckCards(const DoctorContext& context) {
  Check check{.summary = "every card is open and within its size"};
  for (const NodeInfo* info : context.cluster.ledger.NodeInfos()) {
    const Node& node = info->node;
    for (std::size_t i = 0; i < node.cards.size(); ++i) {
      const Card& card = node.cards[i];
      if (info->occupancy.booked[i].memory > card.size) CheckOverbooked(context, *info, i, check);
      CheckCondition(node, card, check);
    }
    for (const Card& card : node.left_out) {
      check.Warn(fmt::format("card {} of {}", card.index, TitleOf(node)),
                 "it is not offered, because " + card.fault, card.remedy);
    }
  }
  ForEachGpuPod(context.cluster, [&](const Pod& pod, const Node& node) {
    if (pod.phase == Phase::kStarted && !Locate(pod, node)) {
      check.Warn("pod " + FullName(pod),
                 WhyBookedOnEveryCard(pod) + ", so it is booked on every card of " + node.name,
                 pod.record_is_newer ? kRemedyForNewer : DeleteCommand(pod));
    }
  });
  return check;
}

Check CheckVisibleDevices(const DoctorContext& context) {
  Check check{.summary = "no pod overrides its card"};
  ForEachGpuPod(context.cluster, [&](const Pod& pod, const Node&) {
    for (const ContainerRequest& container : pod.request.containers) {
      if (!container.overrides_visible_devices) continue;
      check.Warn("pod " + FullName(pod),
                 fmt::format("container {} sets {}, which overrides the card that it was given",
                             container.name, kVisibleDevices),
                 fmt::format("kubectl set env WORKLOAD -n {} {}-, or remove it from the pod's manifest",
                             ShellWord(pod.ns), kVisibleDevices));
    }
  });
  return check;
}

}  // namespace gpuslice::diagnose

#include "model/allocation.h"

#include <ranges>

#include "model/quota.h"

namespace gpuslice {

ExtendedCounts ExtendedCountsOf(const Request& request, const Node& node) {
  const Counts taken = DevicesOf(request);
  ExtendedCounts counts;
  for (const auto& [resource, count] : node.offered) counts.push_back(CountOf(taken, resource));
  return counts;
}

Loads Allocation::LoadsOn(const Node& on) const {
  Loads loads(on.cards.size());
  for (const Slice& slice : slices) loads[slice.card] = slice.load();
  return loads;
}

Allocation Allocate(Owner owner, Allocation::State state, const Node& node) {
  Allocation allocation{.owner = std::move(owner), .state = state};
  const Pod& pod = allocation.owner.pod();
  if (!AsksForGpu(pod)) return allocation;
  allocation.is_idle = node.idle_pods.contains(pod.uid);
  const Loads charge = ChargeOf(pod, node);
  for (std::size_t card = 0; card < charge.size(); ++card) {
    const Load& load = charge[card];
    if (load == Load{}) continue;
    allocation.slices.push_back({.memory = load.memory,
                                 .compute = load.compute,
                                 .card = static_cast<std::uint16_t>(card),
                                 .mig_slices = load.slices});
  }
  allocation.extended = ExtendedCountsOf(pod.request, node);
  const bool may_be_nvidias =
      std::ranges::contains(pod.request.containers, true, &ContainerRequest::plain_nvidia);
  allocation.cards = may_be_nvidias ? PeakCards(OurPartOf(pod, node).request) : PeakCards(pod.request);
  return allocation;
}

}  // namespace gpuslice

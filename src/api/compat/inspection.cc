#include "api/compat/inspection.h"

#include <numeric>
#include <tuple>

namespace gpuslice {
namespace {

std::int64_t UsedOf(Bytes used, Bytes size, MemoryUnit unit) {
  const std::int64_t units = UnitsToHold(used, unit);
  return used <= size ? std::min(units, WholeUnits(size, unit)) : units;
}

Json PodJson(const InspectedPod& pod, std::int64_t used) {
  return JsonObject{{"name", pod.name}, {"namespace", pod.ns}, {"usedGPU", used}};
}

}  // namespace

InspectedNode Inspect(const Ledger& ledger, const Node& node, MemoryUnit unit) {
  std::vector<std::size_t> by_minor(node.cards.size());
  std::ranges::iota(by_minor, std::size_t{0});
  std::ranges::stable_sort(by_minor, {}, [&](std::size_t card) { return node.cards[card].minor; });
  std::vector<const Pod*> pods(std::from_range, ledger.PodsOn(node.name));
  std::ranges::sort(pods, {}, [](const Pod* pod) { return std::tie(pod->ns, pod->name); });
  const Bytes largest = node.cards.empty() ? Bytes() : std::ranges::max(node.cards, {}, &Card::size).size;

  InspectedNode inspected{.name = node.name, .address = node.address, .unit = unit};
  Loads booked(node.cards.size());
  for (const Pod* pod : pods) {
    if (!AsksForGpu(OurPartOf(*pod, node))) continue;
    InspectedPod& row = inspected.pods.emplace_back(InspectedPod{.ns = pod->ns, .name = pod->name});
    Loads charge(node.cards.size());
    if (Locate(*pod, node)) {
      charge = ChargeOf(*pod, node);
    } else {
      row.pending = UsedOf(WholePodLoad(*pod, node, largest).memory, largest, unit);
    }
    for (const std::size_t card : by_minor) {
      row.used.push_back(UsedOf(charge[card].memory, node.cards[card].size, unit));
    }
    AddTo(booked, charge);
    inspected.pending += row.pending;
  }
  inspected.used = inspected.pending;
  for (const std::size_t position : by_minor) {
    const Card& card = node.cards[position];
    const InspectedCard& column =
        inspected.cards.emplace_back(InspectedCard{.minor = card.minor,
                                                   .used = UsedOf(booked[position].memory, card.size, unit),
                                                   .total = WholeUnits(card.size, unit)});
    inspected.used += column.used;
    inspected.total += column.total;
  }
  return inspected;
}

Json ToInspectJson(const InspectedNode& node) {
  JsonArray cards;
  for (std::size_t i = 0; i < node.cards.size(); ++i) {
    JsonArray pods;
    for (const InspectedPod& pod : node.pods) {
      if (pod.used[i] > 0) pods.push_back(PodJson(pod, pod.used[i]));
    }
    const InspectedCard& card = node.cards[i];
    cards.push_back({{"id", card.minor}, {"totalGPU", card.total}, {"usedGPU", card.used}, {"pods", pods}});
  }
  JsonObject entry = {{"name", node.name},
                      {"totalGPU", node.total},
                      {"usedGPU", node.used},
                      {"devs", cards},
                      {"unit", ToString(node.unit)}};
  JsonArray pending;
  for (const InspectedPod& pod : node.pods) {
    if (pod.pending > 0) pending.push_back(PodJson(pod, pod.pending));
  }
  if (!pending.empty()) entry["pending"] = pending;
  return entry;
}

}  // namespace gpuslice

#include "api/compat/inspection.h"

#include <numeric>
#include <ranges>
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
  // gpushare knows only physical cards, so a card's MIG devices share its column.
  const auto columns = by_minor | std::views::chunk_by([&](std::size_t a, std::size_t b) {
                         return PhysicalId(node.cards[a]) == PhysicalId(node.cards[b]);
                       }) |
                       std::ranges::to<std::vector<std::vector<std::size_t>>>();
  const auto used_in = [&](const std::vector<std::size_t>& column, const Loads& loads) {
    std::int64_t used = 0;
    for (const std::size_t card : column) used += UsedOf(loads[card].memory, node.cards[card].size, unit);
    return used;
  };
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
    for (const std::vector<std::size_t>& column : columns) row.used.push_back(used_in(column, charge));
    AddTo(booked, charge);
    inspected.pending += row.pending;
  }
  inspected.used = inspected.pending;
  for (const std::vector<std::size_t>& cards : columns) {
    InspectedCard& column = inspected.cards.emplace_back(
        InspectedCard{.minor = node.cards[cards.front()].minor, .used = used_in(cards, booked)});
    for (const std::size_t card : cards) column.total += WholeUnits(node.cards[card].size, unit);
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

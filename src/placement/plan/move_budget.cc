#include "placement/plan/move_budget.h"

namespace gpuslice {
namespace {

// In cards' worth of memory.
double CardsAskedBy(std::span<const Pod> pods, const Snapshot& cluster) {
  Bytes largest = MiB(1);
  for (const auto& [node_class, nodes] : cluster.NodeClasses()) {
    for (const Card& card : node_class->cards) largest = std::max(largest, card.size);
  }
  Bytes asked;
  for (const Pod& pod : pods) asked += TotalMemory(pod.request, largest, {});
  return Mebibytes(asked) / Mebibytes(largest);
}

}  // namespace

std::size_t MoveBudget::MostMovesFor(std::span<const Pod> pods, const Snapshot& cluster) const {
  constexpr double kPriceWhenEmpty = 2;
  // The cards that each move must start rise from none, while the budget is over half full, to that price.
  const double price = kPriceWhenEmpty * std::max(1 - (2 * left_ / kFull), 0.0);
  return static_cast<std::size_t>(
      std::max(price > 0 ? std::min(left_, CardsAskedBy(pods, cluster) / price) : left_, 0.0));
}

}  // namespace gpuslice

#include "scheduler/cache/scores.h"

#include <cmath>

#include "placement/fit/node_filter.h"

namespace gpuslice::scheduler {
namespace {

constexpr int kBest = 10;
constexpr int kNextBest = 5;

// The highest cost that still earns each of the scores from kNextBest down to 2.
std::vector<double> Thresholds(std::vector<double> costs) {
  std::vector<double> thresholds;
  auto end = costs.end();
  for (int step = kNextBest - 1; step > 0 && !costs.empty(); --step) {
    const double rank = std::pow(costs.size(), static_cast<double>(step) / kNextBest);
    const auto nth = costs.begin() + (static_cast<std::ptrdiff_t>(rank) - 1);
    std::nth_element(costs.begin(), nth, end);
    thresholds.push_back(*nth);
    end = nth + 1;
  }
  return thresholds;
}

}  // namespace

Scores ScoresFor(std::span<const std::string_view> nodes, std::span<const std::optional<double>> costs) {
  Scores scores{.of_nodes = std::vector<int>(nodes.size())};
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!costs[i]) continue;
    if (!scores.best || std::tie(costs[i], nodes[i]) < std::tie(costs[*scores.best], nodes[*scores.best])) {
      scores.best = i;
    }
  }
  if (scores.best && costs[*scores.best] == kHarmless) scores.best.reset();
  const auto is_best = [&](std::size_t i) { return i == scores.best || costs[i] == kHarmless; };

  std::vector<double> others;
  others.reserve(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (const std::optional<double> cost = costs[i]; cost && !is_best(i)) others.push_back(*cost);
  }
  const std::vector<double> thresholds = Thresholds(std::move(others));
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!costs[i]) continue;
    const auto missed =
        std::ranges::count_if(thresholds, [&](double threshold) { return costs[i] > threshold; });
    scores.of_nodes[i] = is_best(i) ? kBest : kNextBest - static_cast<int>(missed);
  }
  return scores;
}

}  // namespace gpuslice::scheduler

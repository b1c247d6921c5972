#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

namespace gpuslice {

// Cuts `items` down to `most`, keeping their order and their total `weight`. The heaviest fill half the
// places as they are. Of the others, each run of neighbours is stood for by its middle one, so pass them
// sorted with like beside like.
template <class Item>
std::vector<Item> Downsample(std::vector<Item> items, std::size_t most) {
  if (items.size() <= most) return items;
  std::vector<std::size_t> by_weight(items.size());
  std::ranges::iota(by_weight, std::size_t{0});
  std::ranges::stable_sort(by_weight, std::greater(), [&](std::size_t i) { return items[i].weight; });
  std::vector<bool> is_heavy(items.size());
  const std::size_t heavy = most / 2;
  double light_weight = 0;
  for (std::size_t rank = 0; rank < items.size(); ++rank) {
    is_heavy[by_weight[rank]] = rank < heavy;
    if (rank >= heavy) light_weight += items[by_weight[rank]].weight;
  }
  const double run = light_weight / static_cast<double>(most - heavy);
  double until_middle = run / 2;
  std::vector<Item> kept;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (!is_heavy[i]) {
      until_middle -= items[i].weight;
      items[i].weight = run * std::max(std::ceil(-until_middle / run), 0.0);
      until_middle += items[i].weight;
    }
    if (items[i].weight > 0) kept.push_back(std::move(items[i]));
  }
  return kept;
}

}  // namespace gpuslice

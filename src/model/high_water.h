#pragma once

#include <algorithm>
#include <concepts>
#include <map>

#include "model/bytes.h"

namespace gpuslice {

// Amounts with several parts have their own, which takes the larger of each.
template <class T>
  requires std::integral<T> || std::same_as<T, Bytes>
T Larger(T a, T b) {
  return std::max(a, b);
}

// The most that a pod's containers need at once: the larger of the app containers with all sidecars, and each
// init container with the sidecars that start before it.
template <class T>
class HighWater {
 public:
  // In the order that the containers start.
  void Add(T amount, bool keeps_running) {
    const T with_this = running_ + amount;
    mark_ = Larger(mark_, with_this);
    if (keeps_running) running_ = with_this;
  }
  [[nodiscard]] T mark() const { return mark_; }

 private:
  T running_{};
  T mark_{};
};

template <class Key, class T>
std::map<Key, T> MarksOf(const std::map<Key, HighWater<T>>& peaks) {
  std::map<Key, T> marks;
  for (const auto& [key, peak] : peaks) marks[key] = peak.mark();
  return marks;
}

}  // namespace gpuslice

#pragma once

#include <utility>

#include "model/pod.h"

namespace gpuslice {

// The pods of a gang that are not ending. It points into the ledger.
struct Gang {
  static constexpr int kLargestSize = 1000;

  std::string name;  // As in Membership.
  int size = 0;      // The largest that a member names. 0 while its PodGroup has not been read.
  // Its GPU pods, by UID.
  std::vector<const Pod*> waiting;
  std::vector<const Pod*> booked;
  std::vector<const Pod*> bound;
  // Those that ask for no GPU, such as a launcher. They count as members, but kube-scheduler starts them
  // alone. Also those that have succeeded.
  int others = 0;

  [[nodiscard]] int Existing() const {
    return static_cast<int>(waiting.size() + booked.size() + bound.size()) + others;
  }
  // How many GPU pods must start together.
  [[nodiscard]] int Needed() const { return size - others; }
  // Else its pods are placed one by one: it runs already, or one pod is all that it needs.
  [[nodiscard]] bool StartsTogether() const { return bound.empty() && (size == 0 || Needed() > 1); }
  // It holds cards, although too few of its pods have them and others wait.
  [[nodiscard]] bool IsPartial() const {
    return !bound.empty() && !waiting.empty() && std::cmp_less(bound.size() + booked.size(), Needed());
  }
  [[nodiscard]] std::string ShortName() const { return name.substr(name.find('/') + 1); }
};

}  // namespace gpuslice

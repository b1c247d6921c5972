#pragma once

#include "placement/plan/victims.h"

namespace gpuslice {

// Tells what a victim would lose, by whether its replacement would find a card. It looks only at the emptiest
// few nodes of each node class, judges each victim alone, and does not know a pod's node affinity or
// tolerations.
class Vacancies {
 public:
  // `cluster` must outlive it, and keep its nodes.
  explicit Vacancies(const Snapshot& cluster);

  [[nodiscard]] Loss LossOf(const Pod& victim) const;

 private:
  const Snapshot& cluster_;
  std::vector<std::size_t> nodes_;  // Their numbers.
};

}  // namespace gpuslice

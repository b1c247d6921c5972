#pragma once

#include "placement/plan/victims.h"

namespace gpuslice {

// Tells what a victim would lose, by whether its replacement would find a card. It looks only at the emptiest
// few nodes of each node class, judges each victim alone, and does not know a pod's node affinity or
// tolerations.
class Vacancies {
 public:
  explicit Vacancies(const Ledger& ledger);

  // The ledger may have changed since.
  [[nodiscard]] Loss LossOf(const Ledger& ledger, const Pod& victim) const;

 private:
  std::vector<std::size_t> nodes_;  // Their numbers in the ledger.
};

}  // namespace gpuslice

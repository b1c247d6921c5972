#pragma once

#include <array>

#include "simulate/arrivals.h"

namespace gpuslice::simulate {

// The most CPU, memory, GPU memory and cards that the pods ask for at one time. A fleet with less need not be
// replayed.
class TotalsNeeded {
 public:
  TotalsNeeded(const Workload& workload, const std::vector<Machine>& types,
               const std::vector<Arrival>& arrivals);

  // With so many nodes of each type, beside the workload's own.
  [[nodiscard]] bool AreMetBy(const std::vector<std::size_t>& counts) const;
  // How many nodes of one type would meet them, as a fraction.
  [[nodiscard]] double NodesOf(std::size_t type) const;

 private:
  using Totals = std::array<double, 4>;

  static Totals TotalsOf(const Node& node);

  Totals lacking_{};
  std::vector<Totals> of_types_;
};

}  // namespace gpuslice::simulate

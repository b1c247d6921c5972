#pragma once

#include "placement/score/policy.h"
#include "simulate/workload/workload.h"

namespace gpuslice::simulate {

inline double FreePart(const Card& card, Load load) {
  return card.size > Bytes() && TakesPods(card) ? Mebibytes(card.size - load.memory) / Mebibytes(card.size)
                                                : 0;
}

// Weng et al., "Beware of Fragmentation", USENIX ATC 2023. It serves one ledger, whose nodes must not change.
std::unique_ptr<Policy> FragmentationGradientDescent(const std::vector<Job>& jobs);

}  // namespace gpuslice::simulate

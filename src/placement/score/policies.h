#pragma once

#include <string_view>

#include "placement/score/policy.h"

namespace gpuslice {

inline constexpr const char* kDefaultPolicy = "adaptive";

// One that a cluster can run: adaptive, pack (or binpack) or spread, in any letter case. Null for another
// name.
std::unique_ptr<Policy> PolicyNamed(std::string_view typed);

// `pack`: it leaves the least memory to spare on the cards that the pod uses, which keeps large gaps for
// large pods. Among equals it prefers the node with less free memory in all.
const Policy& TightestFit();

// The cluster's policy, except where the pod asks to pack or to spread.
std::unique_ptr<Scorer> ScorerFor(const Request& request, const Node& node, const Policy& policy);

}  // namespace gpuslice

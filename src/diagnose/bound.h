#pragma once

#include "diagnose/explanation.h"

// What became of a pod that has a node.
namespace gpuslice::diagnose {

// How the note starts that a pod gets whose scheduler chose no card.
inline constexpr const char* kPlacedByAgent = "the node's agent had to choose its card: ";

Explanation ExplainBound(const Survey& survey, Reader& reader, const Json& pod);

// None unless the kubelet refused the pod.
std::optional<report::Cause> WhyNotAdmitted(const Survey& survey, const Json& pod);

// For a pod that reached its node with no card chosen.
report::Cause WhySkipped(const Survey& survey, const Json& pod);

}  // namespace gpuslice::diagnose

#pragma once

#include "api/fields/fields.h"

// The spelling of Volcano's gpu-share plugin.
namespace gpuslice::volcano {

inline constexpr const char* kMemory = "volcano.sh/gpu-memory";
inline constexpr const char* kNumber = "volcano.sh/gpu-number";

// On pods.
inline constexpr const char* kIndex = "volcano.sh/gpu-index";
inline constexpr const char* kPredicateTime = "volcano.sh/predicate-time";
inline constexpr const char* kAssigned = "volcano.sh/gpu-assigned";

// On nodes.
inline constexpr const char* kUnhealthy = "volcano.sh/gpu-unhealthy-ids";
inline constexpr const char* kLock = "gpu";

ContainerReading ReadContainer(const Json& container);

// kIndex lists the pod's cards once: one for all its kMemory containers, and whole ones for the others in
// turn.
void ReadPlacement(const Json& pod, const Request& request, Placement& placement);

// What Volcano's scheduler would have written, but for the time. It counts the pod by this.
TextMap Booking(const Request& request, const Placement& located, const Node& node);

TextMap Progress(Stage stage);

// What to write on a pod with these annotations that has ended. Empty if its admission was reported.
TextMap Failure(const TextMap& annotations);

TextMap Variables(const ContainerRequest& container, const std::vector<Card>& cards, Units units);

// kUnhealthy's value. Volcano takes the indexes to run from 0 with no gap, so gaps are listed too.
std::string UnhealthyIndexes(const Node& node);

}  // namespace gpuslice::volcano

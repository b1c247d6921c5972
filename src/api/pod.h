#pragma once

#include "api/fields/fields.h"

// Pods in every spelling at once.
namespace gpuslice {

inline constexpr const char* kVisibleDevices = "NVIDIA_VISIBLE_DEVICES";
// By this a drain, such as the GPU Operator's before a driver upgrade, can find GPU pods of every spelling.
inline constexpr const char* kGpuPodLabel = "gpuslice.io/gpu-pod";

// For each container that the webhook has given a claim in place of its GPU resources, as JSON by its name:
// those "limits", and the "bytes" that they came to unless they ask for whole cards.
inline constexpr const char* kConvertedAnnotation = "gpuslice.io/converted";

// Takes any JSON. Amounts come from the spec, which cannot be edited, and never from an annotation. The node
// has those of a pod that has been resized. Its ResourceClaims are only named: see JoinClaims.
Pod ReadPod(const Json& pod);

// As ReadPod, but none for a pod that asks for no GPU.
std::optional<Pod> ReadGpuPod(const Json& pod);

// The annotations that record `located` on the pod: ours, and those of the spellings that it uses.
TextMap PlacementAnnotations(const Pod& pod, const Placement& located, const Node& node, Stage stage);

// What Volcano's plugins write on a pod that ended with these annotations, if they show it still waiting.
TextMap FailureAnnotations(const TextMap& annotations);

// Whether PlacementAnnotations or StampAnnotations can write this key.
bool RecordsPlacement(std::string_view annotation);

// Adds the time of writing, where a spelling's annotations carry one.
void StampAnnotations(TextMap& annotations, std::int64_t unix_nanoseconds);

// The variables that tell a container its share, in its own spelling.
TextMap ContainerVariables(ContainerRequest container, const Placement& located, const Node& node);

}  // namespace gpuslice

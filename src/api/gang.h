#pragma once

#include "api/fields/fields.h"

// How a pod says that it belongs to a gang.
namespace gpuslice {

inline constexpr const char* kGroupLabel = "gpuslice.io/group";
inline constexpr const char* kGroupSizeAnnotation = "gpuslice.io/group-size";
// That of kubernetes-sigs/scheduler-plugins, which names a PodGroup.
inline constexpr const char* kPodGroupLabel = "scheduling.x-k8s.io/pod-group";
inline constexpr const char* kPodGroupApi = "scheduling.x-k8s.io/v1alpha1";

// Null for a pod of no gang, and for one with a flaw.
std::shared_ptr<const Membership> ReadMembership(const Json& pod);
Flaw FlawOfMembership(const Json& pod);

// At least 1.
int ReadPodGroupSize(const Json& pod_group);

}  // namespace gpuslice

#pragma once

#include "diagnose/doctor/doctor.h"

// RunChecks gives each its name.
namespace gpuslice::diagnose {

// node_checks.cc
Check CheckAgents(const Clinic& clinic);
Check CheckDrivers(const Clinic& clinic);
Check CheckCapacity(const Clinic& clinic);
Check CheckUnits(const Clinic& clinic);
Check CheckOtherPlugins(const Clinic& clinic);

// card_checks.cc
Check CheckCards(const Clinic& clinic);
Check CheckVisibleDevices(const Clinic& clinic);

// scheduler_checks.cc
Check CheckScheduler(const Clinic& clinic);
Check CheckCalls(const Clinic& clinic);
Check CheckSampling(const Clinic& clinic);
Check CheckAdmissions(const Clinic& clinic);

// runtime_checks.cc
Check CheckRuntimeClass(const Clinic& clinic);
Check CheckGpuOperator(const Clinic& clinic);

// install_checks.cc
Check CheckVersions(const Clinic& clinic);

// These have a file each.
Check CheckContainerStarts(const Clinic& clinic);
Check CheckPreemption(const Clinic& clinic);
Check CheckQuotas(const Clinic& clinic);
Check CheckWebhook(const Clinic& clinic);
Check CheckRoles(const Clinic& clinic);

inline std::string TitleOf(const Node& node) { return "node " + node.name; }

// No pod is sent to a node that is down or cordoned, so nothing on it breaks one.
bool IsInService(const Clinic& clinic, const Node& node);

std::vector<Json> EventsWithReason(const Clinic& clinic, const std::string& reason);

// Those that the user may list. The survey has only unfinished pods.
kube::Collection FailedPods(const Clinic& clinic);

// Why none of the workload's pods is ready, and the command that shows more.
Finding WhyDown(const Clinic& clinic, const Workload& workload);

}  // namespace gpuslice::diagnose

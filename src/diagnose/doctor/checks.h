#pragma once

#include "diagnose/doctor/doctor.h"

// RunChecks gives each its name.
namespace gpuslice::diagnose {

// node_checks.cc
Check CheckAgents(const DoctorContext& context);
Check CheckDrivers(const DoctorContext& context);
Check CheckCapacity(const DoctorContext& context);
Check CheckUnits(const DoctorContext& context);
Check CheckOtherPlugins(const DoctorContext& context);

// card_checks.cc
Check CheckCards(const DoctorContext& context);
Check CheckVisibleDevices(const DoctorContext& context);

// scheduler_checks.cc
Check CheckScheduler(const DoctorContext& context);
Check CheckCalls(const DoctorContext& context);
Check CheckSampling(const DoctorContext& context);
Check CheckAdmissions(const DoctorContext& context);

// runtime_checks.cc
Check CheckRuntimeClass(const DoctorContext& context);
Check CheckGpuOperator(const DoctorContext& context);

// install_checks.cc
Check CheckVersions(const DoctorContext& context);

// These have a file each.
Check CheckAutoscaler(const DoctorContext& context);
Check CheckClaims(const DoctorContext& context);
Check CheckContainerStarts(const DoctorContext& context);
Check CheckHami(const DoctorContext& context);
Check CheckPreemption(const DoctorContext& context);
Check CheckQuotas(const DoctorContext& context);
Check CheckWebhook(const DoctorContext& context);
Check CheckRoles(const DoctorContext& context);

inline std::string TitleOf(const Node& node) { return "node " + node.name; }

// Whether some agent serves ResourceClaims, or is meant to.
bool ServesClaims(const DoctorContext& context);

// No pod is sent to a node that is down or cordoned, so nothing on it breaks one.
bool IsInService(const DoctorContext& context, const Node& node);

std::vector<Json> EventsWithReason(const DoctorContext& context, const std::string& reason);

// Those that the user may list. The cluster state has only unfinished pods.
kube::Collection FailedPods(const DoctorContext& context);

// Why its controller's last try to create a pod failed, if it did. For a DaemonSet it lists events.
Flaw WhyPodsAreRefused(const DoctorContext& context, const Workload& workload);

// Why none of the workload's pods is ready, and the command that shows more.
Finding WhyDown(const DoctorContext& context, const Workload& workload);

}  // namespace gpuslice::diagnose

#pragma once

#include "diagnose/explain/explanation.h"

// Why a pod has no node.
namespace gpuslice::diagnose {

// A scheduler that is running has tried a pod by this age.
inline constexpr std::chrono::seconds kTimeToBeTried(3);

// For a sweep in which no node fits.
report::Cause WhyNoNode(const Applicant& applicant, const Sweep& sweep);

Explanation ExplainWaiting(const Survey& survey, const Applicant& applicant, const Sweep& sweep);

// Every waiting GPU pod of the survey, by namespace and name. Pods that ask alike share one sweep.
void ForEachWaiting(const Survey& survey, const std::function<void(const Applicant&, Explanation)>& use);

// What a pod is told whose scheduler does not call the extender.
report::Cause WhyNotCalled(const Survey& survey, const std::string& scheduler);

}  // namespace gpuslice::diagnose

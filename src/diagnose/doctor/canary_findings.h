#pragma once

#include "diagnose/doctor/doctor.h"
#include "diagnose/explain/explanation.h"

namespace gpuslice::diagnose {

// Judges what a canary that has run on `holding`'s card says of its runtime, its cards and its memory limit.
// Each of the three ends as a finding, or as a detail that says whether it was checked.
void JudgeCanaryReport(const DoctorContext& context, const Json& pod, const Holding& holding, Check& check);

}  // namespace gpuslice::diagnose

#pragma once

#include "simulate/study.h"

namespace gpuslice::cli {

std::string StudyTable(const simulate::Study& study, bool with_departures);

// One policy's object or, for several, an object with those as its "results".
std::string StudyJson(const simulate::Study& study);

}  // namespace gpuslice::cli

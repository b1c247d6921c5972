#pragma once

#include "simulate/study.h"

namespace gpuslice::simulate {

// An SVG of each policy's allocation against the arrivals, in the first run. With several policies it starts
// shortly before they part.
std::string Plot(const Study& study);

}  // namespace gpuslice::simulate

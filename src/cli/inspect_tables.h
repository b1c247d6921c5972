#pragma once

#include <string>
#include <vector>

#include "api/compat/inspection.h"

// The tables of `kubectl inspect gpushare`, to the character, since people's scripts read them.
// The nodes must all be in one unit.
namespace gpuslice::cli {

std::string SummaryTable(const std::vector<InspectedNode>& nodes);
std::string DetailTables(const std::vector<InspectedNode>& nodes);

}  // namespace gpuslice::cli

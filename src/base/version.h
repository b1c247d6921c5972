#pragma once

#include <string_view>

namespace gpuslice {

std::string_view Version();

}  // namespace gpuslice

#include "base/version.h"

namespace gpuslice {

std::string_view Version() { return GPUSLICE_VERSION; }

}  // namespace gpuslice

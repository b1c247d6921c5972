#pragma once

#include "api/fields/fields.h"

namespace gpuslice::webhook {

// HAMi's settings defaultMemory and defaultCores. 0 is none.
struct HamiDefaults {
  int mebibytes = 0;
  int cores = 0;
};

struct Defaulted {
  Json pod;
  std::vector<std::string> warnings;
};

// Writes them into the containers that use HAMi's spelling and leave the amount out, so that every program
// reads the share from the pod alone. A container that gets a whole card keeps all of its compute.
Defaulted ApplyDefaults(Json pod, const HamiDefaults& defaults);

}  // namespace gpuslice::webhook

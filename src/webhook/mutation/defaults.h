#pragma once

#include "api/fields/fields.h"
#include "model/spelling.h"

namespace gpuslice::webhook {

// HAMi's settings defaultMemory and defaultCores. 0 is none.
struct HamiDefaults {
  int mebibytes = 0;
  int cores = 0;
};

inline constexpr const char* kDefaultMemoryKey = "gpuslice.io/default-memory";

// As it was typed in the Namespace's annotation or, failing that, its label. Empty if it has neither.
std::string DefaultMemoryOf(const Json& ns);

struct ChangedPod {
  Json pod;
  std::vector<std::string> warnings;
  std::string refusal;
};

// For the containers that ask for a card, in our spelling or HAMi's, and name no amount. It comes before
// HAMi's defaults.
ChangedPod ApplyDefaultMemory(Json pod, const std::string& typed, const Spellings& spellings);

// Writes HAMi's defaults into the containers that use HAMi's spelling and leave the amount out, so that every
// program reads the share from the pod alone. A container that gets a whole card keeps all of its compute.
ChangedPod ApplyHamiDefaults(Json pod, const HamiDefaults& defaults);

}  // namespace gpuslice::webhook

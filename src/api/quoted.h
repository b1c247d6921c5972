#pragma once

#include <string_view>

#include "model/advice.h"

namespace gpuslice {

// For a sentence of ours that another program wrote, and the API server kept as plain text: an event, the
// kubelet's quote of the agent, or the fault in the node record of an earlier release.
inline Advice ReadQuotedAdvice(std::string_view sentence) {
  const std::size_t cut = sentence.find("; ");
  return {.cause = std::string(sentence.substr(0, cut)),
          .remedy = cut == std::string_view::npos ? "" : std::string(sentence.substr(cut + 2))};
}

}  // namespace gpuslice

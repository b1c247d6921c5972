#pragma once

#include <string_view>

#include "model/advice.h"

namespace gpuslice {

// kube-scheduler and the kubelet keep only the text of our errors, and a plugin may be newer than the program
// that wrote one. These words in it stand for its code, so they must never change.
inline constexpr const char* kSchedulerNotReadyWords = "gpuslice-scheduler is not ready";
inline constexpr const char* kDoesNotFitWords = "does not fit";

// What kube-scheduler says of a node on which it finds no devices for a pod's claims. It does not offer such
// a node to an extender.
inline constexpr const char* kCannotAllocateWords = "cannot allocate all claims";

// For a sentence of ours that another program wrote, and the API server kept as plain text: an event, the
// kubelet's quote of the agent, or the fault in the node record of an earlier release.
inline Advice ReadQuotedAdvice(std::string_view sentence) {
  const std::size_t cut = sentence.find("; ");
  return {.cause = std::string(sentence.substr(0, cut)),
          .remedy = cut == std::string_view::npos ? "" : std::string(sentence.substr(cut + 2))};
}

}  // namespace gpuslice

#pragma once

#include <array>

#include "api/compat/hami.h"
#include "model/node.h"

// Lists of cards as operators type them: UUIDs, or the indexes that nvidia-smi shows.
namespace gpuslice {

// On a node. The first is ours.
inline constexpr std::array kCordonAnnotations = {"gpuslice.io/cordoned-cards", hami::kCordon};

// A JSON object with the reason for each cordon, by UUID.
inline constexpr const char* kCordonReasonsAnnotation = "gpuslice.io/cordon-reasons";
inline constexpr std::size_t kLongestCordonReason = 200;

// The reset IDs of the faults that an operator has overruled.
inline constexpr const char* kClearedFaultsAnnotation = "gpuslice.io/cleared-faults";

bool NamesCard(const std::string& entry, const Card& card);

// Closes the listed cards to new pods.
void Cordon(Node& node, std::string_view list);

}  // namespace gpuslice

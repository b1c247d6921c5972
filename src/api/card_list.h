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

// A card in MIG mode stands for all its MIG devices.
bool NamesCard(const std::string& entry, const Card& card);

// The agent of version 0.1.0 counts every pod by its spec, and writes its own node record, so after a
// rollback it would hand out the room that a pod has grown into. It does heed the cordons. So a card with
// such a pod is in that list too, after a word that 0.1.0 skips, and that makes later releases skip the card.
struct CordonList {
  std::vector<std::string> entries;  // The operator's.
  std::vector<std::string> grown;    // UUIDs.
};
CordonList ReadCordonList(std::string_view text);
std::string WriteCordonList(const CordonList& list);

// Closes the cards that an operator has listed to new pods.
void Cordon(Node& node, std::string_view list);

}  // namespace gpuslice

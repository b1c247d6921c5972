#pragma once

#include <optional>
#include <string>

#include "model/node.h"
#include "model/pod.h"

// The two annotations that gpuslice stores in a cluster. docs/architecture.md gives their formats, which
// every later release must still read.
namespace gpuslice {

inline constexpr const char* kCardsAnnotation = "gpuslice.io/cards";
inline constexpr const char* kPlacementAnnotation = "gpuslice.io/placement";
// Changing it makes kube-scheduler try a pod again. Nothing reads it.
inline constexpr const char* kRetryAnnotation = "gpuslice.io/retry";

std::string WriteCardsRecord(const Node& node);

// Sets all that the node's agent decides. A record that cannot be read leaves no cards, and is the fault.
void ReadCardsRecord(std::string_view text, Node& node);

std::string WritePlacementRecord(const std::string& uid, const Placement& placement);

// None if the record is another pod's, as in a copied manifest. One that cannot be read has no cards.
std::optional<Placement> ReadPlacementRecord(std::string_view text, const std::string& uid);

}  // namespace gpuslice

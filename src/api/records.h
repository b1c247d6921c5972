#pragma once

#include <optional>
#include <string>

#include "model/node.h"
#include "model/pod.h"

// The node record, the pod record, and the annotations on a waiting pod. docs/reference/records.md gives
// their formats, which every later release must still read.
namespace gpuslice {

inline constexpr const char* kCardsAnnotation = "gpuslice.io/cards";
inline constexpr const char* kPlacementAnnotation = "gpuslice.io/placement";
// Written only to change the pod, which makes kube-scheduler try it again. Nothing reads it.
inline constexpr const char* kRetryAnnotation = "gpuslice.io/retry";

std::string WriteCardsRecord(const Node& node);

// Sets all that the node's agent decides. A record that cannot be read leaves no cards, and is the fault.
void ReadCardsRecord(std::string_view text, Node& node);

std::string WritePlacementRecord(const std::string& uid, const Placement& placement);

// None if the record is another pod's, as in a copied manifest. One that cannot be read has no cards.
std::optional<Placement> ReadPlacementRecord(std::string_view text, const std::string& uid);

// Whether either kind of record has a format that only a later release can read.
bool IsNewerRecord(std::string_view text);

inline constexpr const char* kRemedyForNewer = "upgrade every gpuslice program to that release";

// Why a running pod that cannot be located is booked on every card of its node.
std::string WhyBookedOnEveryCard(const Pod& pod);

// On a waiting pod. Null for one that cannot be read.
inline constexpr const char* kKeptAnnotation = "gpuslice.io/kept-room";
std::shared_ptr<const KeptRoom> ReadKeptRoom(std::string_view text);
std::string WriteKeptRoom(const KeptRoom& kept);

}  // namespace gpuslice

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/interned_text.h"
#include "model/mobility.h"
#include "model/request.h"

namespace gpuslice {

struct Placement {
  std::map<std::string, std::vector<std::string>> cards;  // Card IDs or InstanceIds, by container name.
  std::optional<Units> units;                             // In force when it was made; else the node's.
  bool is_exclusive = false;  // As the request was then. Its annotation can be edited.

  friend bool operator==(const Placement&, const Placement&) = default;
};

enum class Phase : std::uint8_t {
  kWaiting,   // No kubelet has reported admitting it.
  kStarted,   // Terminating included.
  kFinished,  // Succeeded or Failed.
};

// What its scheduler last said of a pod that is not bound.
struct SchedulingCondition {
  enum class Kind : std::uint8_t { kNotTried, kGated, kNoNode, kError };

  Kind kind = Kind::kNotTried;
  std::string message;
};

// Who creates a pod again after it has been evicted.
enum class Controller : std::uint8_t {
  kNone,
  kController,
  kDaemonSet,  // On the same node.
  kKubelet,    // A static pod, which keeps running.
};

// A PodDisruptionBudget treats these differently.
enum class Readiness : std::uint8_t { kPending, kNotReady, kReady };

// A pod's place in a gang, whose pods start all together or not at all.
struct Membership {
  std::string gang;        // As NAMESPACE/NAME.
  int size = 0;            // 0 where a PodGroup of that name has it.
  const char* label = "";  // The one that names the gang.
};

// What the scheduler has said that it keeps for a waiting pod. It is only reported.
struct KeptRoom {
  std::string node;
  std::int64_t until = 0;         // In seconds of Unix time.
  bool holds_off_equals = false;  // Pods of the same priority too.

  friend bool operator==(const KeptRoom&, const KeptRoom&) = default;
};

struct PodClaims;

struct Pod {
  std::string uid;
  std::string ns;  // Its namespace.
  std::string name;
  std::string node;  // Empty until it is bound.
  Phase phase = Phase::kWaiting;
  bool is_ending = false;  // It has been asked to terminate.
  bool may_preempt = true;
  std::int32_t priority = 0;
  Controller owner = Controller::kNone;
  std::shared_ptr<const Membership> member;  // Null for a pod of no gang.
  // These three are read only for a GPU pod, and the last while it is not bound.
  InternedText priority_class;
  std::int64_t created = 0;  // In seconds of Unix time.
  std::shared_ptr<const KeptRoom> kept;
  Readiness readiness = Readiness::kPending;  // Only for a GPU pod that is bound.
  // These three are JSON text, which takes a fraction of a map's memory. api/scheduling_rules.h applies them.
  InternedText labels;
  InternedText exclusions;  // Its required anti-affinity and its host ports, if it has any.
  InternedText node_rules;  // The members of a GPU pod's spec that choose nodes.
  // From here to `scale_up`, all are read only for a GPU pod.
  std::vector<std::string> volume_claims;
  bool has_opaque_rules = false;  // Only kube-scheduler can tell whether it may run on another node.
  Restraint restraint = Restraint::kNone;
  InternedText lineage;       // Equal for the pods that one controller makes with the same GPU resources.
  std::int64_t moved_at = 0;  // When it replaced a pod that was moved, in seconds of Unix time.
  std::shared_ptr<const MoveRequest> move_request;  // These two are for a pod that is not bound.
  InternedText scale_up;                            // What the scheduler has said of a new node for it.
  SchedulingCondition condition;
  Request request;
  std::optional<Placement> record;  // Ours. One that cannot be read is here with no cards.
  bool record_is_newer = false;     // Its format is a later release's.
  // The record that it was bound or started with, while `record` differs. Its owner may have made the change.
  std::shared_ptr<const Placement> first_record;
  std::int64_t booked_resize = 0;           // The ID of the last ask of its agent that was booked.
  std::optional<Placement> legacy;          // What other systems' annotations say.
  std::shared_ptr<const PodClaims> claims;  // Null for a pod with no spec.resourceClaims.
  // JoinClaims sets the rest.
  std::shared_ptr<const Pod> as_read;
  bool awaits_claim = false;  // One of its claims is not known, so it may ask for more than it shows.
  std::size_t variant = 0;
  std::size_t variants = 1;
};

inline std::string FullName(const Pod& pod) { return pod.ns + "/" + pod.name; }

// The API server adds five characters to the generateName that a controller gives its pods.
inline std::string_view GenerateNameOf(const Pod& pod) {
  return std::string_view(pod.name).substr(0, pod.name.size() - std::min<std::size_t>(pod.name.size(), 5));
}

inline bool AsksForGpu(const Pod& pod) { return !pod.request.containers.empty(); }

// Only of a pod whose claims have been joined to it.
inline bool HasClaimForGpu(const Pod& pod) {
  return AsksForGpu(pod) && pod.request.containers.front().IsClaim();
}

// A pod holds its booking from bind until it has finished or is gone.
inline bool HoldsBooking(const Pod& pod) {
  return AsksForGpu(pod) && !pod.node.empty() && pod.phase != Phase::kFinished;
}

inline bool Uses(const Request& request, Spelling spelling) {
  return std::ranges::contains(request.containers, spelling, &ContainerRequest::spelling);
}

// Volcano's scheduler keeps its own books by the cards that it chose, so such a pod must get those or none.
inline bool PlacedByVolcano(const Pod& pod) {
  return !pod.record && std::ranges::any_of(pod.request.containers, [&](const ContainerRequest& container) {
    return (container.spelling == Spelling::kVolcano || container.spelling == Spelling::kVolcanoVgpu) &&
           pod.legacy && pod.legacy->cards.contains(container.name);
  });
}

inline Pod PlacedOn(Pod pod, const std::string& node, Placement placement) {
  pod.node = node;
  pod.record = std::move(placement);
  pod.first_record.reset();
  pod.legacy.reset();
  return pod;
}

}  // namespace gpuslice

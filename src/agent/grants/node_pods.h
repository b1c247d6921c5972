#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "agent/delivery/delivery.h"
#include "api/resize.h"
#include "base/clock.h"
#include "model/charge.h"
#include "model/claim.h"

// What the agent knows of its node's pods. No I/O happens here.
namespace gpuslice::agent {

// A pod as the API server shows it.
struct NodePod {
  Pod pod;
  std::string version;
  std::map<std::string, ContainerSpec> containers;  // Those that ask for a GPU or use a claim, by name.
  TextMap annotations;                              // Those that record its placement, in any spelling.
  struct {
    std::string request;
    ResizeBooking booking;
    std::optional<ResizeStatus> status;
  } resize;
  // A Deployment's or Job's pod has a random name. A StatefulSet's, or one named by hand, may be its
  // predecessor's.
  bool name_may_be_reused = true;
  // It came to the node after the first of these versions, and by the second. The watch tells exactly when; a
  // list does not.
  std::uint64_t came_after = 0;
  std::uint64_t came_by = 0;
  bool record_has_changed = false;  // Since it was first seen. `pod` has the first.
};

inline bool SurelyCameBefore(const NodePod& one, const NodePod& other) {
  return one.came_by <= other.came_after && other.came_after > 0;
}

// `node` must outlive it.
std::function<NodePod(const Json&)> NodePodReader(const Node& node);

using Pods = std::map<std::string, NodePod>;  // By UID.

// Carries over what was first seen of the pod, from the pods that were known at that version. Until it
// starts, only the record that came with its Binding is believed.
NodePod WithFirstSight(NodePod seen, const Pods& known, std::uint64_t version);

// What a pod was really given. It outranks the pod's annotations, which its owner can edit.
struct Grant {
  enum class Origin : std::uint8_t { kAsBooked, kPlaced, kMoved };

  // After a restart in the middle of an admission, only of the containers served so far.
  Placement placement;
  std::set<std::pair<std::string, std::string>> served;  // Container and resource.
  Origin origin = Origin::kAsBooked;
  bool refused = false;    // Allocate failed, which ends the pod. It holds nothing.
  std::optional<Pod> pod;  // Keeps the grant counted until the watch shows the pod.
  Time made;
};

// Whether the grant shows that its pod exists, where the watch does not show the pod yet. One that came from
// the kubelet's checkpoint can be of a pod that ended long ago.
inline bool ShowsNewPod(const Grant& grant) { return grant.pod.has_value(); }

using Grants = std::map<std::string, Grant>;  // By UID.

// The pod with its grant, if it has one, as its record.
Pod AsGranted(const Pod& pod, const Grants& grants, const Node& node);

// Whether `pods` shows the grant's pod finished, or lacks it although it was asked for after the grant was
// made.
bool HasEnded(const std::string& uid, const Grant& grant, const Pods& pods, Time listed);
void DropEndedGrants(Grants& grants, const Pods& pods, Time listed);

// The node's unit may have changed since gpushare's plugin served the pod, but the card's size tells which it
// was.
std::optional<Units> UnitsShownBy(const TextMap& annotations_or_variables, const std::string& card_id,
                                  const Node& node);

// Believes the annotations of a pod that started without this agent's knowledge.
void AdoptIfStarted(Grants& grants, const NodePod& seen, const Node& node, Time now);

}  // namespace gpuslice::agent

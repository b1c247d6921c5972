#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What decides whether a running pod can be moved. To move a pod is to evict it, and to keep room elsewhere
// for the pod that its controller creates in its place.
namespace gpuslice {

// Why a pod stays where it is.
enum class Restraint : std::uint8_t {
  kNone,
  // These follow from the pod alone.
  kNoController,
  kBoundToNode,  // It is a DaemonSet's or the kubelet's, or its template names the node.
  kOptedOut,
  kJob,    // It would lose its work, and has not opted in.
  kClaim,  // Its replacement might not get the same from one of its ResourceClaims.
  kGang,
  kOtherScheduler,
  // These follow from the plan.
  kNodeOptedOut,
  kMoreImportant,
  kJustMoved,
  kBudget,
  kNoRoom,
};

// A pod that replaces a moved one is not moved for this many seconds.
inline constexpr std::int64_t kRestAfterMove = 3600;

// kubectl gpuslice defragment asks the scheduler to keep room for moving these pods, which it then evicts.
struct MoveRequest {
  std::string id;
  std::vector<std::string> uids;
};

}  // namespace gpuslice

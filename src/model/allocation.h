#pragma once

#include <absl/container/inlined_vector.h>

#include <limits>
#include <memory>
#include <string>

#include "model/charge.h"

namespace gpuslice {

// Whom an allocation is for: a pod, with the claims that are counted for it. It never changes, and is shared
// by every copy of the allocation, so a snapshot can read it while the ledger moves on.
class Owner {
 public:
  explicit Owner(Pod pod) : pod_(std::make_shared<const Pod>(std::move(pod))) {}

  [[nodiscard]] const Pod& pod() const { return *pod_; }
  [[nodiscard]] const std::string& uid() const { return pod_->uid; }
  [[nodiscard]] const std::string& ns() const { return pod_->ns; }
  [[nodiscard]] std::int32_t priority() const { return pod_->priority; }

  // The same object, and not merely the same UID: a pod can have several allocations.
  friend bool operator==(const Owner&, const Owner&) = default;

 private:
  std::shared_ptr<const Pod> pod_;
};

// What an owner has of one card, at its peak. The amounts are resolved, whatever resource names asked for
// them.
struct Slice {
  Bytes memory;
  std::int32_t compute = 0;
  std::uint16_t card = 0;  // Its position in Node::cards.
  SliceMask mig_slices = 0;

  [[nodiscard]] Load load() const {
    return {.memory = memory, .compute = compute, .pods = 1, .slices = mig_slices};
  }
};

// One figure for each of Node::offered, in its order. To the ledger these are extended resources like any
// other; placement/fit/device_plugin_rules.h knows what they mean.
using ExtendedCounts = absl::InlinedVector<std::int64_t, 4>;

ExtendedCounts ExtendedCountsOf(const Request& request, const Node& node);

// The ledger's unit: what one owner has, or has been promised, on one node.
struct Allocation {
  enum class State : std::uint8_t {
    // These two are promises. They expire, and count only against some pods: see model/promises.h.
    kHeld,
    kReserved,
    kBooked,   // Its Binding is being written, and the API server does not show it yet.
    kBound,    // The API server shows it on the node.
    kGranted,  // The agent has given it its cards.
  };

  Owner owner;
  State state = State::kBound;
  bool is_idle = false;  // Past its idle timeout.
  absl::InlinedVector<Slice, 1> slices;
  ExtendedCounts extended;
  std::int64_t cards = 0;  // As a quota counts them.

  [[nodiscard]] const std::string& node() const { return owner.pod().node; }
  // As a victim, an idle pod is the least important there is.
  [[nodiscard]] std::int32_t PriorityAsVictim() const {
    return is_idle ? std::numeric_limits<std::int32_t>::min() : owner.priority();
  }
  [[nodiscard]] Host host() const { return owner.pod().request.host; }
  // One entry for each of the node's cards.
  [[nodiscard]] Loads LoadsOn(const Node& on) const;
};

// The one place where a placed pod's request and record become amounts. It must be called again if the
// node's cards or units change.
Allocation Allocate(Owner owner, Allocation::State state, const Node& node);

// The state of a pod that the API server shows on a node.
inline Allocation::State StateOfBound(const Pod& pod) {
  return pod.phase == Phase::kStarted ? Allocation::State::kGranted : Allocation::State::kBound;
}

}  // namespace gpuslice

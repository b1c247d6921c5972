#pragma once

#include <string>
#include <vector>

#include "model/advice.h"
#include "model/interned_text.h"
#include "model/mig.h"
#include "model/resize.h"
#include "model/selector.h"

namespace gpuslice {

// The memory that a container asks for on each of its cards.
struct Amount {
  enum class Kind : std::uint8_t { kBytes, kGpushareUnits, kVolcanoUnits, kPercent, kThousandths };

  Kind kind = Kind::kPercent;
  std::int64_t value = 100;

  friend auto operator<=>(const Amount&, const Amount&) = default;
};

inline bool IsFraction(Amount amount) { return amount.kind >= Amount::Kind::kPercent; }

// A little less than the part of any card that a fraction comes to. It is 0 for another amount.
double LeastPartOf(Amount amount);

// A percentage under 100 is rounded down to whole MiB, in which the container is told it.
Bytes Resolve(Amount amount, Bytes card_size, Units units);

enum class Role : std::uint8_t { kInit, kSidecar, kApp };

// Which cards a container shares with other pods, beyond there being room. Each is stricter than the last.
enum class Sharing : std::uint8_t { kAny, kIfComputeIsLeft, kNone };

// How far a container is held to its share, from least to most.
enum class Enforcement : std::uint8_t { kOff, kObserve, kEnforce };

// What a container asks for. One request of a ResourceClaim is counted as such a container too.
struct ContainerRequest {
  std::string name;
  Role role = Role::kApp;
  std::size_t slot = 0;  // Its position among all the pod's containers, init containers first.
  Spelling spelling = Spelling::kGpuslice;
  std::size_t cards = 1;  // Distinct ones.
  Amount memory;
  std::int64_t compute = 0;  // Percent of each card.
  Sharing sharing = Sharing::kAny;
  bool together = false;  // All such containers of a pod get the same cards, and ask for as many.
  // What it asks the kubelet for, of the resources that can make the kubelet call Allocate.
  Counts devices;
  bool plain_nvidia = false;               // It asks for nothing but what NVIDIA's own plugin offers too.
  bool overrides_visible_devices = false;  // Its spec sets NVIDIA_VISIBLE_DEVICES.
  std::optional<std::int64_t> task_priority;
  Enforcement wished_enforcement = Enforcement::kEnforce;  // Of its memory.
  Enforcement wished_compute_enforcement = Enforcement::kEnforce;
  bool is_latency_critical = false;  // Where the operator allows it.
  // Else the card's real total. Some spellings' programs take their fraction of that, which must not apply
  // twice.
  bool sees_share_as_total = true;
  // It gets MIG instances to itself, as all of its pod's containers then do.
  bool is_isolated = false;
  InternedText mig_profile;  // Of those. If it is empty, the smallest that holds its amounts.
  // These three are only for a request of a ResourceClaim.
  bool is_counted_elsewhere = false;  // Another pod has the claim on its books, and the amounts here are 0.
  InternedText claim;                 // Its name.
  std::shared_ptr<const CardChoice> choice;  // Null if any card will do.

  [[nodiscard]] bool IsClaim() const { return !claim.view().empty(); }

  friend bool operator==(const ContainerRequest&, const ContainerRequest&) = default;
};

enum class Preference : std::uint8_t { kNone, kPack, kSpread };

struct Request {
  // Those that ask for a GPU, in the order that the kubelet serves and starts them.
  std::vector<ContainerRequest> containers;
  Host host;  // The whole pod's, as kube-scheduler counts it.
  std::vector<Selector> selectors;
  Preference among_cards = Preference::kNone;
  Preference among_nodes = Preference::kNone;
  bool is_exclusive = false;  // It books its cards whole, whatever its shares, so no other pod fits on them.
  bool needs_nvlink = false;  // Between every two cards of a container.
  bool needs_one_numa_node = false;          // For the cards of a container.
  Bytes memory_ceiling;                      // Each container may grow by itself to this. Else 0.
  std::optional<std::int64_t> idle_timeout;  // In seconds. 0 asks for none.
  // Why the pod can run nowhere, and how to mend it. The amounts of such a pod are read on the large side,
  // in case it runs all the same.
  Flaw flaw;
  std::vector<std::string> warnings;  // One sentence for each option that it gives in vain.

  friend bool operator==(const Request&, const Request&) = default;
};

inline bool IsIsolated(const Request& request) {
  return !request.containers.empty() && request.containers.front().is_isolated;
}

// The request with these shares in place of its own.
Request Resized(Request request, const Shares& shares);

// What the kubelet sets aside for the pod. As with memory, an init container's share is reused.
Counts DevicesOf(const Request& request);

// What is booked on one card.
struct Load {
  Bytes memory;
  // These three are narrow because filter's speed is that of fetching every node's loads.
  std::int32_t compute = 0;
  std::int16_t pods = 0;
  SliceMask slices = 0;  // Of an on-demand MIG card.

  // These keep sums from overflowing.
  static constexpr std::int32_t kMostCompute = 1 << 20;
  static constexpr int kMostPods = 30000;

  friend Load operator+(Load a, Load b) {
    return {.memory = a.memory + b.memory,
            .compute = std::min(a.compute + b.compute, +kMostCompute),
            .pods = static_cast<std::int16_t>(std::min(a.pods + b.pods, +kMostPods)),
            .slices = static_cast<SliceMask>(a.slices | b.slices)};
  }
  friend auto operator<=>(const Load&, const Load&) = default;
};

inline Load Larger(Load a, Load b) {
  return {.memory = std::max(a.memory, b.memory),
          .compute = std::max(a.compute, b.compute),
          .pods = std::max(a.pods, b.pods),
          .slices = static_cast<SliceMask>(a.slices | b.slices)};
}

// What the containers at these ascending positions in `request` book on one card at their peak.
Load PeakLoad(const Request& request, const std::vector<std::size_t>& containers, Bytes card_size,
              Units units, bool is_exclusive);
inline Load PeakLoad(const Request& request, const std::vector<std::size_t>& containers, Bytes card_size,
                     Units units) {
  return PeakLoad(request, containers, card_size, units, request.is_exclusive);
}

// What the pod needs at its peak over all its cards, if they are of this size.
Bytes TotalMemory(const Request& request, Bytes card_size, Units units);

}  // namespace gpuslice

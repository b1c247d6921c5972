#pragma once

#include <compare>
#include <expected>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/advice.h"
#include "model/quota.h"

namespace gpuslice {

// Why a pod does not fit a node.
struct Refusal {
  enum class Cause : std::uint8_t {
    kFlawedRequest,  // `flaw` says it, here, for kNodeFault and kOverQuota, and from kGangWaits on.
    kUnknownNode,
    kNoAgent,
    kNodeFault,
    kSpellingOff,  // `detail` is the spelling.
    kClaimsOff,
    kNotOffered,  // `detail` is the resource, here and in the next three.
    kResourcePaused,
    kNoTrigger,
    kDevicesTaken,
    kNoCardSelected,
    kTooFewCards,
    kCardsTooSmall,
    kCardsUnhealthy,
    kMemoryTaken,
    kComputeTaken,
    kNoComputeLeft,
    kNoIdleCard,
    kPodsCapped,
    kOverQuota,  // `most` is 0 if the whole quota is too small for the pod, and else 1.
    kVolcanosCardFull,
    kNoArrangement,
    kSearchTooLong,
    kGangWaits,
    kNoMig,  // `most` is 1 if the node has MIG, but no profile that would do.
    kOnlyMig,
    kMigTaken,
    kNoLinkedCards,
    kLinkedCardsTaken,
  };

  // What nodes that are refused for the same reason have in common.
  struct Reason {
    Cause cause = Cause::kUnknownNode;
    std::optional<MemoryUnit> counted_in;  // Set where the memory was asked as a bare count.
    std::string detail;
    Flaw flaw;
    std::size_t cards = 0;        // How many are asked for,
    std::optional<Bytes> memory;  // with this on each,
    std::int32_t percent = 100;   // or else this much of each,
    std::int32_t compute = 0;     // and this percent of its compute.
    std::string selectors;        // The annotations that left some of the node's cards out.

    friend auto operator<=>(const Reason&, const Reason&) = default;
  };

  Reason reason;
  // The most that the node has of what it lacks: cards, bytes or percent, by the cause.
  std::int64_t most = 0;
};

inline Refusal RefusalOf(Refusal::Cause cause, std::string detail = "", std::int64_t most = 0) {
  return {.reason = {.cause = cause, .detail = std::move(detail)}, .most = most};
}

inline Refusal RefusalOf(Refusal::Cause cause, Flaw flaw, std::int64_t most = 0) {
  return {.reason = {.cause = cause, .flaw = std::move(flaw)}, .most = most};
}

std::optional<Refusal> WhyOverQuota(const Allowance& allowance, const QuotaUse& needs);

// One sentence for the pod's owner: the cause with its figures, then the remedy. It names no node.
std::string Describe(const Refusal& refusal);

// The same, with its cause and its remedy apart.
Advice AdviceOn(const Refusal& refusal);

// A size in the unit that the refusal's sentence has, rounded down.
std::string SizeAsIn(const Refusal& refusal, Bytes size);

// For a count of GiB far past any card's size, which would fit as MiB.
bool WasMeantAsMebibytes(const Refusal& refusal);

// How near the node came to taking the pod. Where nodes differ, the nearest tells why the pod waits.
enum class Nearness : std::uint8_t {
  kNoCards,
  kFault,
  kWrongCards,
  kTooSmall,
  kNotServed,
  kUnhealthy,
  kCrowded,
  kOverQuota
};
Nearness NearnessOf(const Refusal& refusal);

// Whether the pod could fit if other pods left the node.
bool RoomWouldHelp(const Refusal& refusal);

struct Rejection {
  Refusal refusal;  // With the best figure among the nodes.
  std::vector<std::size_t> nodes;
};

// Gives the nodes that are refused for one reason one refusal.
class Refusals {
 public:
  void Add(std::size_t node, const Refusal& refusal);
  std::vector<Rejection> Summarize() &&;

 private:
  struct Shared {
    std::int64_t most = 0;
    std::vector<std::size_t> nodes;
  };

  std::map<Refusal::Reason, Shared> by_reason_;
};

// Null if there are none.
const Rejection* NearestOf(const std::vector<Rejection>& rejections);

}  // namespace gpuslice

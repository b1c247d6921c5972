#pragma once

#include <compare>
#include <expected>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/bytes.h"

namespace gpuslice {

// Why a pod does not fit a node.
struct Refusal {
  enum class Cause : std::uint8_t {
    kFlawedRequest,  // `detail` is the flaw.
    kUnknownNode,
    kNoAgent,
    kNodeFault,    // `detail` is the node's fault.
    kSpellingOff,  // `detail` is the spelling.
    kNotOffered,   // `detail` is the resource, here and in the next two.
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
    kVolcanosCardFull,
    kNoArrangement,
    kSearchTooLong,
  };

  // What nodes that are refused for the same reason have in common.
  struct Reason {
    Cause cause = Cause::kUnknownNode;
    std::string detail;
    std::size_t cards = 0;                 // How many are asked for,
    std::optional<Bytes> memory;           // with this on each,
    std::int64_t percent = 100;            // or else this much of each,
    std::int64_t compute = 0;              // and this percent of its compute.
    std::optional<MemoryUnit> counted_in;  // Set where the memory was asked as a bare count.
    std::string selectors;                 // The annotations that left some of the node's cards out.

    friend auto operator<=>(const Reason&, const Reason&) = default;
  };

  Reason reason;
  // The most that the node has of what it lacks: cards, bytes or percent, by the cause.
  std::int64_t most = 0;
};

inline std::unexpected<Refusal> Refuse(Refusal::Cause cause, std::string detail = "", std::int64_t most = 0) {
  return std::unexpected(Refusal{.reason = {.cause = cause, .detail = std::move(detail)}, .most = most});
}

// One sentence for the pod's owner: the cause with its figures, then the remedy. It names no node.
std::string Describe(const Refusal& refusal);

// Whether the pod could fit if other pods left the node.
bool RoomWouldHelp(const Refusal& refusal);

struct Rejection {
  std::string message;
  bool room_would_help = false;
  std::vector<std::size_t> nodes;
};

// Gives the nodes that are refused for one reason one message, with the best figure among them.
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

}  // namespace gpuslice

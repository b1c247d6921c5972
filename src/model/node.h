#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/advice.h"
#include "model/host.h"
#include "model/links.h"
#include "model/mig.h"
#include "model/resize.h"
#include "model/spelling.h"

namespace gpuslice {

struct Card {
  static constexpr int kAnyNumber = 1 << 30;

  std::string id;  // The UUID or, on a node that gpushare's plugin serves, MinorId(minor).
  int index = 0;   // NVML's, which nvidia-smi shows.
  int minor = 0;   // N in /dev/nvidiaN, which is gpushare's "index".
  std::string model;
  Bytes size;
  bool healthy = true;
  // An operator has closed it to new pods: by an annotation on the node, or by gpushare's ConfigMap.
  bool cordoned = false;
  bool withdrawn = false;
  int most_pods = kAnyNumber;  // 0 while its last pods end, before it is left to another plugin.
  Bytes foreign;               // Held by processes that are not our pods'.
  Bytes withheld;              // As much of that as counts as booked.
  int numa_node = -1;          // -1 where it is not known.
  Mig mig;
  // The rest is only reported. Placement never reads it.
  Bytes context;       // What a CUDA context is charged, where that is known.
  Share grown;         // What its pods have, or ask for, beyond their specs.
  std::string fault;   // Why it is not healthy, where that is known.
  std::string remedy;  // For that fault, if it needs one.
  // Names a fault that needs a reset. On a healthy card, an operator has overruled that fault.
  std::string reset_id;
  std::string cordon_reason;

  friend auto operator<=>(const Card&, const Card&) = default;
};

inline bool TakesPods(const Card& card) {
  return card.healthy && !card.cordoned && !card.withdrawn && card.most_pods > 0;
}

inline bool IsMig(const Card& card) { return card.mig.kind != Mig::Kind::kOff; }

// The UUID of the physical card.
inline const std::string& PhysicalId(const Card& card) {
  return card.mig.kind == Mig::Kind::kDevice ? card.mig.parent : card.id;
}

// As an operator types it: the index, or "0:1" for a MIG device.
std::string IndexOf(const Card& card);

// These name a card where only its minor number, or only its index, is known.
std::string MinorId(std::int64_t minor);
std::string IndexId(std::int64_t index);

// Amounts by resource name.
using Counts = std::map<std::string, std::int64_t>;

std::int64_t CountOf(const Counts& counts, const std::string& resource);

struct Node {
  static constexpr std::int64_t kMostCards = 256;

  std::string name;
  std::string address;
  std::vector<Card> cards;
  std::vector<Link> links;  // A row for each card, with a column for each. Empty if none is known.
  Host allocatable;
  Units units;
  bool has_agent = false;      // Whether the cards come from our agent's record.
  bool serves_claims = false;  // Its agent is a DRA plugin too, and has published the cards as such.
  bool agent_is_away = false;  // It has said that it stops, which the kubelet takes up to 10 s to show.
  Flaw fault;                  // Why it has no cards or takes no pods, where that is known.
  bool lacks_nvml = false;     // That fault is that its agent cannot load the library.
  Spellings spellings = DefaultSpellings();
  // Those of its spellings' device resources that have some allocatable.
  Counts offered;
  // Those that are too large to list as devices. The kubelet counts them, but calls no Allocate.
  std::set<std::string> status_only;
  bool has_nvidia_plugin = false;         // NVIDIA's own plugin hands out whole cards on it.
  bool has_hami_plugin = false;           // HAMi's does, which serves only pods that HAMi's scheduler placed.
  std::map<std::string, Resize> resizes;  // By the pod's UID.
  std::set<std::string> idle_pods;        // The UIDs of those that are past their idle timeout.
  bool forbids_disruption = false;        // An operator has asked that its pods be left where they are.
  // The rest is only reported. Placement never reads it.
  Share freed;  // What its pods have given up of their specs, on all cards together.
  bool cordoned = false;
  std::int64_t excluded_cards = 0;  // Left to another plugin.
  std::vector<Card> left_out;       // Those that cannot be offered, each with its fault.
  std::string agent_version;
  std::string agent_address;  // IP:PORT of its metrics, if it serves them.
  std::string agent_pod;      // NAMESPACE/NAME, if it runs as a pod.

  friend auto operator<=>(const Node&, const Node&) = default;
};

// Whether it has cards that its kubelet hands out. A node's cards stay published after its agent has died.
inline bool IsServing(const Node& node) { return !node.cards.empty() && !node.offered.empty(); }

inline bool HasOnDemandCard(const Node& node) {
  return std::ranges::any_of(node.cards,
                             [](const Card& card) { return card.mig.kind == Mig::Kind::kOnDemand; });
}

// Of the cards at these positions.
inline Link LinkBetween(const Node& node, std::size_t a, std::size_t b) {
  const std::size_t count = node.cards.size();
  return node.links.size() == count * count ? node.links[(a * count) + b] : Link();
}
void SetLink(Node& node, std::size_t a, std::size_t b, Link link);

// The position in node.cards of the card with this UUID, MinorId or IndexId, or of an InstanceId's card. The
// numbers name no card that is in MIG mode.
std::optional<std::size_t> FindCard(const Node& node, std::string_view id);

}  // namespace gpuslice

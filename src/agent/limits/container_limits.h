#pragma once

#include "agent/grants/claim_grants.h"
#include "limiter/format/limits.h"

// Whether a container is held to its share, and what it is told. No I/O happens here.
namespace gpuslice::agent {

struct LimitOptions {
  Enforcement mode = Enforcement::kEnforce;
  Enforcement compute_mode = Enforcement::kObserve;
  bool allows_opt_out = false;
  bool ignores_managed = false;
  std::optional<Bytes> context;                      // None: it follows the card.
  std::string folder = "/var/lib/kubelet/gpuslice";  // On the host. The agent must see it at the same path.
  // Agents of several test nodes can share the folder, and each removes only its own pods' files.
  std::string node;
  std::string library;  // The file to copy.
};

struct ContainerLimits {
  Enforcement mode = Enforcement::kEnforce;
  bool has_whole_cards = false;
  std::string limits;  // The text of its limits file.
};

// A container whose cards are all its own harms no neighbour, so it is only observed, unless the operator
// holds some of each card back.
ContainerLimits LimitsOf(const Tenant& tenant, const Node& node, Enforcement mode, bool has_reserve,
                         const LimitOptions& options);

// Whether a container's use of the card is counted only to be reported.
inline bool IsUnlimitedWholeCard(bool is_enforced, const std::string& card, Bytes share, const Node& node) {
  const std::optional<std::size_t> position = FindCard(node, card);
  return !is_enforced && position && share >= node.cards[*position].size;
}

}  // namespace gpuslice::agent

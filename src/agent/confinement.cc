#include "agent/confinement.h"

#include <format>

#include "dialect/options.h"
#include "model/charge.h"

namespace gpuslice::agent {

Enforcement ModeFor(const ContainerRequest& container, const ModeLabels& labels,
                    const ConfinementOptions& options) {
  const Enforcement operators =
      ParseEnforcement(labels.space).value_or(ParseEnforcement(labels.node).value_or(options.mode));
  return options.allows_opt_out ? std::min(operators, container.wished_enforcement) : operators;
}

std::optional<std::string> LimitsFor(const ContainerRequest& container, const Placement& located,
                                     const Node& node, Enforcement mode, Bytes context) {
  std::string text = std::format("version 1\nmode {}\ntotal {}\ncontext {}\n", ToString(mode),
                                 container.sees_share_as_total ? "share" : "card", context.count());
  bool has_whole_cards = true;
  for (const Card& card : CardsOf(located, container.name, node)) {
    const Bytes share = ShareOf(container, card, located, node);
    has_whole_cards = has_whole_cards && share >= card.size;
    // A simulated card's UUID can start with anything.
    text += std::format("{}{} {}\n", card.id.starts_with("GPU-") ? "" : "GPU-", card.id,
                        std::max<std::int64_t>(share.count(), 1));
  }
  return mode == Enforcement::kOff || has_whole_cards ? std::nullopt : std::optional(text);
}

}  // namespace gpuslice::agent

#include "agent/limits/container_limits.h"

#include <format>

#include "api/options.h"
#include "model/charge.h"

namespace gpuslice::agent {

Enforcement ModeFor(const ContainerRequest& container, const ModeLabels& labels,
                    const LimitOptions& options) {
  const Enforcement operators =
      ParseEnforcement(labels.ns).value_or(ParseEnforcement(labels.node).value_or(options.mode));
  return options.allows_opt_out ? std::min(operators, container.wished_enforcement) : operators;
}

ContainerLimits LimitsOf(const ContainerRequest& container, const Placement& located, const Node& node,
                         Enforcement mode, bool has_reserve, const LimitOptions& options) {
  std::string shares;
  bool has_whole_cards = true;
  for (const Card& card : CardsOf(located, container.name, node)) {
    const Bytes share = ShareOf(container, card, located, node);
    has_whole_cards = has_whole_cards && share >= card.size;
    // A simulated card's UUID can start with anything.
    shares += std::format("{}{} {}\n", card.id.starts_with("GPU-") ? "" : "GPU-", card.id,
                          std::max<std::int64_t>(share.count(), 1));
  }
  if (has_whole_cards && !has_reserve) mode = std::min(mode, Enforcement::kObserve);
  std::string text = std::format("version 1\nmode {}\ntotal {}\n", ToString(mode),
                                 container.sees_share_as_total ? "share" : "card");
  if (options.context) text += std::format("context {}\n", options.context->count());
  if (options.ignores_managed || has_whole_cards) text += "managed ignore\n";
  return {.mode = mode, .limits = text + shares};
}

}  // namespace gpuslice::agent

#include "agent/limits/container_limits.h"

#include "limiter/format/limits_writer.h"

namespace gpuslice::agent {

ContainerLimits LimitsOf(const Tenant& tenant, const Node& node, Enforcement mode, bool has_reserve,
                         const LimitOptions& options) {
  std::vector<share::NamedShare> shares;
  bool has_whole_cards = true;
  for (const Card& card : node.cards) {
    if (!tenant.shares.contains(card.id)) continue;
    const Bytes share = tenant.shares.at(card.id).memory;
    has_whole_cards = has_whole_cards && share >= card.size;
    shares.push_back({.card = card.id, .bytes = static_cast<std::uint64_t>(share.count())});
  }
  if (has_whole_cards && !has_reserve) mode = std::min(mode, Enforcement::kObserve);
  share::Limits limits{.enforces = mode == Enforcement::kEnforce,
                       .reports_share = tenant.request.sees_share_as_total,
                       .charges_managed = !options.ignores_managed && !has_whole_cards};
  if (options.context) limits.context_bytes = static_cast<std::uint64_t>(options.context->count());
  return {.mode = mode, .has_whole_cards = has_whole_cards, .limits = share::WriteLimits(limits, shares)};
}

}  // namespace gpuslice::agent

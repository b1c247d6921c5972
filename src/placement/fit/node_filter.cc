#include "placement/fit/node_filter.h"

#include "model/isolation.h"
#include "placement/fit/device_plugin_rules.h"

namespace gpuslice {

// The pod on one node class.
struct NodeFilter::Case {
  Case(const Pod& pod, const Node& node, const Policy& policy, bool has_other_driver,
       const std::optional<Allowance>& allowance)
      : our_part(has_other_driver ? std::optional(OurPartOf(pod, node).request) : std::nullopt),
        request(our_part ? *our_part : pod.request),
        plugin(request, node),
        placer(request, node, policy) {
    if (!HasCardsToCount(request, node)) return;
    least_use = LeastQuotaUse(request, node);
    if (!allowance) return;
    over_quota = WhyOverQuota(*allowance, *least_use);
    may_exceed_quota = allowance->Exceeded(MostQuotaUse(request, node)) != nullptr;
  }

  [[nodiscard]] bool NeedsNoCard() const { return request.containers.empty(); }

  const std::optional<Request> our_part;
  const Request& request;
  const DevicePluginRules plugin;
  const Placer placer;
  std::optional<QuotaUse> least_use;
  std::optional<Refusal> over_quota;  // Whichever cards it gets.
  bool may_exceed_quota = false;      // By the cards that it gets.
};

NodeFilter::NodeFilter(const Pod& pod, const Policy& policy, std::optional<Allowance> allowance)
    : pod_(pod),
      policy_(policy),
      allowance_(std::move(allowance)),
      names_cards_(std::ranges::any_of(pod.request.selectors, NamesCards) ||
                   std::ranges::any_of(pod.request.containers, [](const ContainerRequest& it) {
                     return it.choice && it.choice->NamesNodesOrCards();
                   })) {}

NodeFilter::~NodeFilter() = default;

void NodeFilter::Suppose(const NodeInfo& info, Occupancy occupancy) {
  supposed_[&info] = std::move(occupancy);
}

std::optional<Refusal> NodeFilter::WhyNot(const NodeInfo& info) {
  const Case& it = CaseOf(info);
  if (it.NeedsNoCard()) return std::nullopt;
  if (it.plugin.WhyNotServed()) return it.plugin.WhyNotServed();
  const Occupancy& occupancy = OccupancyOf(info);
  std::optional<Refusal> refusal = it.placer.WhyNot(occupancy, budget_);
  if (!refusal && !it.plugin.HasDevices(occupancy)) refusal = it.plugin.WhyTooFewDevices(occupancy);
  if (!it.may_exceed_quota || (refusal && !RoomWouldHelp(*refusal))) return refusal;
  // The quota comes before a lack of room, so that nobody is evicted for a pod that could not start.
  if (it.over_quota) return it.over_quota;
  if (refusal) return refusal;
  const auto fit = Place(info);
  return fit ? std::nullopt : std::optional(fit.error());
}

std::optional<double> NodeFilter::Cost(const NodeInfo& info) {
  const Case& it = CaseOf(info);
  if (it.NeedsNoCard() && AsksForGpu(pod_)) return 0;
  if (it.NeedsNoCard() && info.node_class->cards.empty()) return kHarmless;
  if (it.plugin.WhyNotServed()) return std::nullopt;
  const Occupancy& occupancy = OccupancyOf(info);
  KnownCost& known = known_costs_[info.digest % known_costs_.size()];
  const bool is_its_own = &occupancy == &info.occupancy;
  if (is_its_own && known.of == &it && known.info->digest == info.digest &&
      known.info->occupancy == occupancy) {
    return known.cost;
  }
  std::optional<double> cost = it.placer.Cost(occupancy, budget_);
  if (cost && !it.plugin.HasDevices(occupancy)) cost.reset();
  if (is_its_own) known = {.of = &it, .info = &info, .cost = cost};
  return cost;
}

std::expected<Fit, Refusal> NodeFilter::Place(const NodeInfo& info) {
  const Case& it = CaseOf(info);
  if (it.NeedsNoCard()) return {};
  if (const auto& unserved = it.plugin.WhyNotServed()) return std::unexpected(*unserved);
  // A pod that was found to fit must be placed, however much of the budget the other nodes have spent.
  SearchBudget budget;
  const Occupancy& occupancy = OccupancyOf(info);
  auto fit = it.placer.Place(info.node, occupancy, budget);
  if (fit && !it.plugin.HasDevices(occupancy)) return std::unexpected(it.plugin.WhyTooFewDevices(occupancy));
  if (!fit || !allowance_) return fit;
  if (auto over = WhyOverQuota(*allowance_, QuotaUseOf(it.request, fit->charge, info.node)))
    return std::unexpected(std::move(*over));
  return fit;
}

QuotaUse NodeFilter::LeastUse() const {
  std::optional<QuotaUse> least;
  for (const auto& [node_class, it] : cases_) {
    if (it->least_use) least = Smaller(least.value_or(*it->least_use), *it->least_use);
  }
  return least.value_or(QuotaUse());
}

const NodeFilter::Case& NodeFilter::CaseOf(const NodeInfo& info) {
  // A node class has no UUIDs.
  const Node* node_class = names_cards_ ? &info.node : info.node_class.get();
  std::unique_ptr<Case>& found = cases_[node_class];
  if (!found) {
    const bool may_have_dra =
        trusts_kube_scheduler_ && !node_class->has_agent && !node_class->has_hami_plugin;
    found = std::make_unique<Case>(pod_, *node_class, policy_, node_class->has_nvidia_plugin || may_have_dra,
                                   allowance_);
  }
  return *found;
}

const Occupancy& NodeFilter::OccupancyOf(const NodeInfo& info) const {
  const auto supposed = supposed_.find(&info);
  return supposed != supposed_.end() ? supposed->second : info.occupancy;
}

}  // namespace gpuslice

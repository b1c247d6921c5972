#include "report/status.h"

#include <ranges>

#include "base/text.h"
#include "base/url.h"

namespace gpuslice::report {
namespace {

NodeView ViewOf(const Ledger& ledger, const NodeInfo& info, const Selection& selection) {
  const Node& node = info.node;
  NodeView view{.name = node.name,
                .problem = ProblemOf(node),
                .usage_address = UsageAddressOf(node),
                .largest_fit = LargestFitOn(info, selection.model),
                .left_out = node.left_out};
  for (const auto& [card, booked] : std::views::zip(node.cards, info.occupancy.booked))
    view.cards.push_back({.card = card, .state = StateOf(node, card, booked.memory), .booked = booked});
  std::vector<const Pod*> pods(std::from_range, ledger.PodsOn(node.name));
  std::erase_if(pods, [&](const Pod* pod) {
    return !AsksForGpu(*pod) || (!selection.ns.empty() && pod->ns != selection.ns);
  });
  std::ranges::sort(pods, {}, [](const Pod* pod) { return std::tie(pod->ns, pod->name); });
  for (const Pod* pod : pods) {
    const bool is_located = Locate(*pod, node).has_value();
    const Loads charge = ChargeOf(*pod, node);
    for (std::size_t card = 0; card < charge.size(); ++card) {
      if (charge[card] == Load{}) continue;
      view.cards[card].slices.push_back({.ns = pod->ns,
                                         .name = pod->name,
                                         .uid = pod->uid,
                                         .booked = charge[card],
                                         .card_is_known = is_located});
    }
  }
  std::erase_if(view.cards, [&](const CardView& it) { return !IsOfModel(it.card, selection.model); });
  std::erase_if(view.left_out, [&](const Card& card) { return !IsOfModel(card, selection.model); });
  return view;
}

bool IsNamed(const Node& node, const Selection& selection) {
  return (selection.is_exact ? node.name == selection.node : node.name.contains(selection.node)) &&
         (!selection.among || selection.among->contains(node.name));
}

// On the node's cards of the selected model. None if no pod of the selected namespace is on one.
std::optional<Bytes> BookedByNamespace(const Ledger& ledger, const Node& node, const Selection& selection) {
  std::optional<Bytes> booked;
  for (const Pod* pod : ledger.PodsOn(node.name)) {
    if (!AsksForGpu(*pod) || pod->ns != selection.ns) continue;
    const Loads charge = ChargeOf(*pod, node);
    for (const auto& [card, load] : std::views::zip(node.cards, charge)) {
      if (load != Load{} && IsOfModel(card, selection.model)) booked = booked.value_or(Bytes()) + load.memory;
    }
  }
  return booked;
}

void AddChoices(Status& status, const Ledger& ledger, const Node& node) {
  for (const Card& card : node.cards) status.all_models.insert(ModelOf(card));
  for (const Pod* pod : ledger.PodsOn(node.name)) {
    if (AsksForGpu(*pod)) status.all_namespaces.insert(pod->ns);
  }
}

}  // namespace

std::string ProblemOf(const Node& node) {
  if (!node.fault.empty() || node.cards.empty() || IsServing(node)) return node.fault.Text();
  return "its kubelet offers none of its cards; check that gpuslice-agent is running and ready on it";
}

std::vector<std::string> RemarksOn(const Card& card) {
  std::vector<std::string> remarks;
  if (!card.healthy)
    remarks.push_back("it is out of service" + (card.fault.empty() ? "" : ", because " + card.fault));
  if (!card.cordon_reason.empty()) remarks.push_back("it is cordoned: " + card.cordon_reason);
  if (card.foreign > Bytes()) {
    remarks.push_back("processes outside gpuslice hold " + ToString(card.foreign) +
                      (card.withheld > Bytes() ? ", which counts as booked" : ", which pods can still book"));
  }
  return remarks;
}

std::string UsageAddressOf(const Node& node) {
  const std::string& address = node.agent_address;
  if (!IsServing(node)) return "";
  if (!address.starts_with("0.0.0.0:") && !address.starts_with("[::]:")) return address;
  if (node.address.empty() || node.address.find_first_not_of(":.0123456789abcdefABCDEF") != std::string::npos)
    return "";
  return HostInUrl(node.address) + address.substr(address.rfind(':'));
}

Status StatusOf(const Ledger& ledger, std::vector<Waiter> waiters, const Selection& selection) {
  Selection lowered = selection;
  lowered.node = Lowercase(Trim(selection.node));
  lowered.ns = Lowercase(Trim(selection.ns));
  Status status;
  std::vector<const NodeInfo*> named;
  std::vector<const NodeInfo*> selected;
  Bytes of_namespace;
  for (const NodeInfo* info : ledger.NodeInfos()) {
    const Node& node = info->node;
    if (node.cards.empty() && node.fault.empty()) continue;
    AddChoices(status, ledger, node);
    if (!IsNamed(node, lowered)) continue;
    named.push_back(info);
    const auto booked =
        lowered.ns.empty() ? std::optional(Bytes()) : BookedByNamespace(ledger, node, lowered);
    of_namespace += booked.value_or(Bytes());
    const bool has_model = lowered.model.empty() || std::ranges::any_of(node.cards, [&](const Card& card) {
                             return IsOfModel(card, lowered.model);
                           });
    if (has_model && (booked || selection.keeps_other_nodes)) selected.push_back(info);
  }
  status.capacity = CapacityOf(ledger, named, lowered.model);
  if (!lowered.ns.empty()) status.booked_by_namespace = of_namespace;
  status.nodes_selected = selected.size();
  status.first_node = selection.first_node < selected.size() ? selection.first_node : 0;
  for (std::size_t i = status.first_node; i < selected.size() && status.nodes.size() < selection.most_shown;
       ++i)
    status.nodes.push_back(ViewOf(ledger, *selected[i], lowered));

  for (const Waiter& waiter : waiters) status.all_namespaces.insert(waiter.ns);
  std::ranges::sort(waiters, {}, [](const Waiter& waiter) { return std::tie(waiter.ns, waiter.name); });
  status.waiters = std::move(waiters);
  std::erase_if(status.waiters,
                [&](const Waiter& pod) { return !lowered.ns.empty() && pod.ns != lowered.ns; });
  status.waiters_selected = status.waiters.size();
  status.waiters.resize(std::min(status.waiters.size(), selection.most_shown));
  return status;
}

}  // namespace gpuslice::report

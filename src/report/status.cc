#include "report/status.h"

#include <ranges>

#include "base/text.h"

namespace gpuslice::report {
namespace {

std::string HealthOf(const Node& node, const Card& card, Load booked) {
  if (!IsServing(node)) return "offline";
  if (!card.healthy) return "unhealthy";
  if (booked.memory > card.size) return "overbooked";
  if (!TakesPods(card)) return "closed";
  return node.cordoned ? "cordoned" : "healthy";
}

NodeView ViewOf(const Ledger& ledger, const NodeInfo& info) {
  const Node& node = info.node;
  NodeView view{.name = node.name,
                .problem = ProblemOf(node),
                .usage_address = UsageAddressOf(node),
                .largest_fit = LargestFitOn(info),
                .left_out = node.left_out};
  for (const auto& [card, booked] : std::views::zip(node.cards, info.occupancy.booked))
    view.cards.push_back({.card = card, .health = HealthOf(node, card, booked), .booked = booked});
  std::vector<const Pod*> pods(std::from_range, ledger.PodsOn(node.name));
  std::erase_if(pods, [](const Pod* pod) { return !AsksForGpu(*pod); });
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
  return view;
}

bool IsSelected(const Ledger& ledger, const Node& node, const Selection& selection) {
  const auto is_of_model = [&](const Card& card) { return EqualsIgnoreCase(ModelOf(card), selection.model); };
  const auto is_of_namespace = [&](const Pod* pod) { return AsksForGpu(*pod) && pod->ns == selection.ns; };
  return (selection.is_exact ? node.name == selection.node : node.name.contains(selection.node)) &&
         (selection.model.empty() || std::ranges::any_of(node.cards, is_of_model)) &&
         (selection.ns.empty() || std::ranges::any_of(ledger.PodsOn(node.name), is_of_namespace));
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
  std::vector<const NodeInfo*> selected;
  for (const NodeInfo* info : ledger.NodeInfos()) {
    const Node& node = info->node;
    if (node.cards.empty() && node.fault.empty()) continue;
    AddChoices(status, ledger, node);
    if (IsSelected(ledger, node, lowered)) selected.push_back(info);
  }
  status.capacity = CapacityOf(ledger, selected);
  status.nodes_selected = selected.size();
  status.first_node = selection.first_node < selected.size() ? selection.first_node : 0;
  for (std::size_t i = status.first_node; i < selected.size() && status.nodes.size() < selection.most_shown;
       ++i)
    status.nodes.push_back(ViewOf(ledger, *selected[i]));

  for (const Waiter& waiter : waiters) status.all_namespaces.insert(waiter.ns);
  std::ranges::sort(waiters, {}, [](const Waiter& waiter) { return std::tie(waiter.ns, waiter.name); });
  status.waiters = std::move(waiters);
  KeepNamespace(status, lowered.ns);
  status.waiters.resize(std::min(status.waiters.size(), selection.most_shown));
  return status;
}

void KeepNamespace(Status& status, const std::string& ns) {
  const auto is_of_another = [&](const auto& pod) { return !ns.empty() && pod.ns != ns; };
  for (NodeView& node : status.nodes) {
    for (CardView& card : node.cards) std::erase_if(card.slices, is_of_another);
  }
  std::erase_if(status.waiters, is_of_another);
  status.waiters_selected = status.waiters.size();
}

}  // namespace gpuslice::report

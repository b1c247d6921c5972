#include "report/status.h"

#include <ranges>

#include "base/text.h"
#include "base/url.h"

namespace gpuslice::report {
namespace {

std::vector<std::string> InstancesOn(const Card& card, const Placement& located) {
  std::set<std::string> instances;
  for (const std::string& id : located.cards | std::views::values | std::views::join) {
    if (const auto instance = ParseInstanceId(id); instance && instance->card == card.id)
      instances.insert(id.substr(card.id.size() + 1));
  }
  return {std::from_range, instances};
}

std::map<int, Link> LinksOf(const Node& node, std::size_t card) {
  std::map<int, Link> links;
  for (std::size_t other = 0; other < node.cards.size() && !node.links.empty(); ++other) {
    if (const Link link = LinkBetween(node, card, other); link != Link())
      links[node.cards[other].index] = link;
  }
  return links;
}

NodeView ViewOf(const Ledger& ledger, const NodeInfo& info, const Selection& selection) {
  const Node& node = info.node;
  NodeView view{.name = node.name,
                .problem = ProblemOf(node),
                .usage_address = UsageAddressOf(node),
                .largest_fit = LargestFitOn(info, selection.model),
                .left_out = node.left_out};
  for (const auto& [card, booked] : std::views::zip(node.cards, info.occupancy.booked)) {
    view.cards.push_back({.card = card,
                          .state = StateOf(node, card, booked.memory),
                          .booked = booked,
                          .links = LinksOf(node, view.cards.size())});
  }
  std::vector<const Pod*> pods(std::from_range, ledger.PodsOn(node.name));
  std::erase_if(pods, [&](const Pod* pod) {
    return !AsksForGpu(*pod) || (!selection.ns.empty() && pod->ns != selection.ns);
  });
  std::ranges::sort(pods, {}, [](const Pod* pod) { return std::tie(pod->ns, pod->name); });
  for (const Pod* pod : pods) {
    const std::optional<Placement> located = Locate(*pod, node);
    const Loads charge = ChargeOf(*pod, node);
    for (std::size_t card = 0; card < charge.size(); ++card) {
      if (charge[card] == Load{}) continue;
      view.cards[card].slices.push_back(
          {.ns = pod->ns,
           .name = pod->name,
           .uid = pod->uid,
           .booked = charge[card],
           .card_is_known = located.has_value(),
           .instances = InstancesOn(node.cards[card], located.value_or(Placement()))});
    }
  }
  std::erase_if(view.cards, [&](const CardView& it) { return !IsOfModel(it.card, selection.model); });
  std::erase_if(view.left_out, [&](const Card& card) { return !IsOfModel(card, selection.model); });
  return view;
}

// Numbers compare by their value.
std::string SortKeyOf(std::string_view name) {
  const auto are_digits = [](char a, char b) { return std::isdigit(a) != 0 && std::isdigit(b) != 0; };
  std::string key;
  for (const auto run : name | std::views::chunk_by(are_digits)) {
    if (std::isdigit(run.front()) != 0) key.append(20 - std::min<std::size_t>(run.size(), 20), '0');
    key.append_range(run);
  }
  return key;
}

// A cordon is somebody's choice, and less urgent than a fault.
int UrgencyOf(const NodeInfo& info) {
  const Node& node = info.node;
  int urgency = !ProblemOf(node).empty() || !node.left_out.empty() ? 2 : 0;
  for (const auto& [card, booked] : std::views::zip(node.cards, info.occupancy.booked)) {
    if (!card.healthy || booked.memory > card.size) return 2;
    if (StateOf(node, card, booked.memory) != CardState::kHealthy) urgency = std::max(urgency, 1);
  }
  return urgency;
}

void SortNodes(std::vector<const NodeInfo*>& nodes, bool puts_trouble_first) {
  std::vector<std::tuple<int, std::string, const NodeInfo*>> keyed;
  keyed.reserve(nodes.size());
  for (const NodeInfo* info : nodes)
    keyed.emplace_back(puts_trouble_first ? -UrgencyOf(*info) : 0, SortKeyOf(info->node.name), info);
  std::ranges::stable_sort(keyed, {},
                           [](const auto& it) { return std::tie(std::get<0>(it), std::get<1>(it)); });
  nodes.assign_range(std::views::elements<2>(keyed));
}

bool IsSought(const std::string& ns, const std::string& name, const Selection& selection) {
  return (selection.ns.empty() || ns == selection.ns) &&
         (selection.pod.contains('/') ? ns + "/" + name : name).contains(selection.pod);
}

bool HasSoughtPod(const NodeInfo& info, const Selection& selection) {
  return selection.pod.empty() || std::ranges::any_of(info.allocations, [&](const Allocation& it) {
           return !it.slices.empty() && IsSought(it.owner.ns(), it.owner.pod().name, selection);
         });
}

void AddWaiters(Status& status, std::vector<Waiter> waiters, const Selection& selection) {
  for (const Waiter& waiter : waiters) status.all_namespaces.insert(waiter.ns);
  std::erase_if(waiters, [&](const Waiter& pod) { return !IsSought(pod.ns, pod.name, selection); });
  std::ranges::sort(waiters, {}, [](const Waiter& waiter) { return std::tie(waiter.ns, waiter.name); });
  status.waiters_selected = waiters.size();
  status.first_waiter = selection.first_waiter < waiters.size() ? selection.first_waiter : 0;
  waiters.erase(waiters.begin(), waiters.begin() + static_cast<std::ptrdiff_t>(status.first_waiter));
  waiters.resize(std::min(waiters.size(), selection.most_shown));
  status.waiters = std::move(waiters);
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
  lowered.pod = Lowercase(Trim(selection.pod));
  Status status{.teams = TeamsOf(ledger, lowered.ns)};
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
    if (has_model && (booked || selection.keeps_other_nodes) && HasSoughtPod(*info, lowered))
      selected.push_back(info);
  }
  status.capacity = CapacityOf(ledger, named, lowered.model);
  if (!lowered.ns.empty()) status.booked_by_namespace = of_namespace;
  SortNodes(selected, selection.puts_trouble_first);
  status.nodes_selected = selected.size();
  status.first_node = selection.first_node < selected.size() ? selection.first_node : 0;
  for (std::size_t i = status.first_node; i < selected.size() && status.nodes.size() < selection.most_shown;
       ++i)
    status.nodes.push_back(ViewOf(ledger, *selected[i], lowered));
  AddWaiters(status, std::move(waiters), lowered);
  return status;
}

}  // namespace gpuslice::report

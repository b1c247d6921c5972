#include "scheduler/autoscaling/node_types.h"

#include <fmt/format.h>

#include <array>

namespace gpuslice::scheduler {
namespace {

// Both autoscalers give a node up after this long.
constexpr Duration kLongestProvisioning = std::chrono::minutes(15);

constexpr const char* kAgentLabel = "gpuslice.io/enabled";

// By these, an autoscaler can be asked for one kind of node.
constexpr std::array kTypeLabels = {"node.kubernetes.io/instance-type", "karpenter.sh/nodepool",
                                    "eks.amazonaws.com/nodegroup",      "cloud.google.com/gke-nodepool",
                                    "kubernetes.azure.com/agentpool",   kAgentLabel};

bool IsZoneLabel(std::string_view label) { return label.ends_with("/zone") || label.ends_with("/zone-id"); }
bool IsAnyLabel(std::string_view label) { return label != kHostnameLabel && label != "metadata.name"; }

// Those that a node has only while it starts, fails or goes.
bool IsPassing(const NodeTraits::Taint& taint) {
  const std::string_view key = taint.key;
  return key.starts_with("node.kubernetes.io/") || key.starts_with("node.cloudprovider.") ||
         key.starts_with("karpenter.sh/") || key.ends_with("ClusterAutoscaler") ||
         key.contains("cluster-autoscaler.kubernetes.io/") || key.ends_with("/agent-not-ready");
}

Node EmptyCopyOf(const NodeInfo& info) {
  Node node = NodeClassOf(info.node);
  node.allocatable = info.node.allocatable;
  for (const Allocation& it : info.allocations) {
    if (it.owner.pod().owner == Controller::kDaemonSet) node.allocatable = node.allocatable - it.host();
  }
  for (const auto& [index, card] : std::views::enumerate(node.cards)) {
    card.id = std::to_string(index);
    card.healthy = true;
    card.cordoned = card.withdrawn = false;
    if (card.most_pods == 0) card.most_pods = Card::kAnyNumber;
  }
  return node;
}

std::string KeyOf(const Pool& pool, const NodeInfo& info, const NodeTraits& traits) {
  const Card& card = info.node.cards.front();
  std::string key = fmt::format("{}/{}x{}/{}/{}", pool.name, info.node.cards.size(), card.model,
                                card.size.count(), info.node.allocatable.millicores / 1000);
  for (const Card& it : info.node.cards) {
    if (IsMig(it)) key += fmt::format("/{}:{}", IndexOf(it), it.mig.profile);
  }
  for (const char* label : kTypeLabels) key.append("/").append(traits.labels.Find(label).value_or(""));
  for (const NodeTraits::Taint& taint : traits.taints) {
    if (!IsPassing(taint)) key.append("/").append(taint.key).append("=").append(taint.value);
  }
  return key;
}

PoolNodeType TypeLike(const NodeInfo& info, const NodeTraits& traits, TextMap selector) {
  PoolNodeType type{{.node = EmptyCopyOf(info)}};
  type.selector = std::move(selector);
  type.is_learnt = true;
  for (const char* label : kTypeLabels) {
    if (const auto value = traits.labels.Find(label)) type.selector.emplace(label, *value);
  }
  TextMap labels = traits.labels.ToMap();
  std::erase_if(labels, [](const auto& it) { return IsZoneLabel(it.first) || !IsAnyLabel(it.first); });
  labels.insert_range(type.selector);
  type.traits = {.labels = NodeLabels(labels), .taints = traits.taints};
  std::erase_if(type.traits.taints, IsPassing);
  return type;
}

PoolNodeType TypeAsGiven(const Pool& pool, std::size_t position) {
  PoolNodeType type{{.node = pool.node, .pool = position}, pool.name, pool.selector, pool.traits};
  TextMap labels = type.traits.labels.ToMap();
  if (type.selector.empty()) labels[kAgentLabel] = type.selector[kAgentLabel] = "true";
  labels.emplace("kubernetes.io/os", "linux");
  type.traits.labels = NodeLabels(labels);
  return type;
}

}  // namespace

Agreement AgreementOf(const Json& node_rules, const PoolNodeType& type) {
  if (MayRunOn(node_rules, type.traits)) return Agreement::kSure;
  NodeTraits open = type.traits;
  open.may_have_any_value = type.is_learnt ? IsZoneLabel : IsAnyLabel;
  return MayRunOn(node_rules, open) ? Agreement::kPossible : Agreement::kNone;
}

void NodeTypes::Learn(const Snapshot& cluster, const SchedulingRules::TraitsOf& traits_of) {
  std::map<std::string, std::size_t> counts;
  cluster.ForEachNodeInfo([&](const NodeInfo& info) {
    const NodeTraits* traits =
        IsServing(info.node) && info.node.fault.empty() ? traits_of(info.node.name) : nullptr;
    const auto pool = std::ranges::find_if(pools_, [&](const Pool& it) { return traits && it.Has(*traits); });
    if (pool == pools_.end()) return;
    const std::string key = KeyOf(*pool, info, *traits);
    if (++counts[key] > 1) return;
    PoolNodeType& type = learnt_[key] = TypeLike(info, *traits, pool->selector);
    type.key = key;
    type.pool = static_cast<std::size_t>(pool - pools_.begin());
  });
  for (const auto& [key, count] : counts) {
    if (count <= nodes_by_type_[key]) continue;
    wanted_since_.erase(key);
    last_until_.erase(key);
  }
  nodes_by_type_ = std::move(counts);
}

std::vector<PoolNodeType> NodeTypes::Types(Time now) const {
  std::vector<PoolNodeType> types(std::from_range, std::views::values(learnt_));
  for (std::size_t pool = 0; pool < pools_.size(); ++pool) {
    if (!std::ranges::contains(types, pool, &NodeType::pool))
      types.push_back(TypeAsGiven(pools_[pool], pool));
  }
  std::ranges::stable_sort(types, {}, [&](const PoolNodeType& type) {
    const auto last = last_until_.find(type.key);
    const std::vector<Card>& cards = type.node.cards;
    return std::tuple(last != last_until_.end() && now < last->second ? last->second : Time(), type.pool,
                      cards.empty() ? Bytes() : cards.front().size * std::ssize(cards));
  });
  return types;
}

std::vector<std::size_t> NodeTypes::MostByPool() const {
  std::vector<std::size_t> most;
  most.reserve(pools_.size());
  for (const Pool& pool : pools_)
    most.push_back(pool.most_nodes.value_or(std::numeric_limits<std::size_t>::max()));
  for (const auto& [key, count] : nodes_by_type_) {
    std::size_t& left = most[learnt_.at(key).pool];
    left -= std::min(left, count);
  }
  return most;
}

void NodeTypes::NoteWanted(const std::set<std::string>& keys, Time now) {
  std::erase_if(wanted_since_, [&](const auto& entry) { return !keys.contains(entry.first); });
  for (const std::string& key : keys) {
    Time& since = wanted_since_.try_emplace(key, now).first->second;
    if (now - since < kLongestProvisioning) continue;
    last_until_[key] = now + (2 * kLongestProvisioning);
    since = now;
  }
}

}  // namespace gpuslice::scheduler

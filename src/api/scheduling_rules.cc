#include "api/scheduling_rules.h"

namespace gpuslice {
namespace {

// The nodes that both NodeSelectors select.
Json Intersection(const Json& one, const Json& other) {
  if (one.is_null() || other.is_null()) return one.is_null() ? other : one;
  JsonArray terms;
  for (const Json& a : ItemsOf(At(one, "nodeSelectorTerms"))) {
    for (const Json& b : ItemsOf(At(other, "nodeSelectorTerms"))) {
      JsonObject term;
      for (const char* list : {"matchExpressions", "matchFields"}) {
        JsonArray both(ItemsOf(At(a, list)).begin(), ItemsOf(At(a, list)).end());
        both.insert(both.end(), ItemsOf(At(b, list)).begin(), ItemsOf(At(b, list)).end());
        if (!both.empty()) term[list] = std::move(both);
      }
      terms.emplace_back(std::move(term));
    }
  }
  return JsonObject{{"nodeSelectorTerms", std::move(terms)}};
}

}  // namespace

void AddVolumeRule(const Json& volume, VolumeRules& rules) {
  const Json& spec = At(volume, "spec");
  if (!At(spec, "claimRef").is_object()) return;
  rules[TextAt(spec, "claimRef", "namespace") + "/" + TextAt(spec, "claimRef", "name")] =
      Detached(At(spec, "nodeAffinity", "required"));
}

bool SchedulingRules::MayRunOn(const Pod& pod, const NodeInfo& info) {
  const NodeTraits* node = traits_of_(info.node.name);
  if (node == nullptr || !gpuslice::MayRunOn(Parsed(pod.node_rules), *node)) return false;
  if (pod.node == info.node.name) return MayJoin(pod, info);
  if (!pod.node.empty() && pod.has_opaque_rules) return false;
  if (node->most_pods && std::ssize(info.allocations) >= *node->most_pods) return false;
  const auto is_in = [&](const Domains::value_type& domain) {
    return node->labels.Find(domain.first) == domain.second;
  };
  return MayJoin(pod, info) && ReachesVolumes(pod, *node) &&
         std::ranges::none_of(DomainsClosedTo(pod), is_in);
}

bool SchedulingRules::MayJoin(const Pod& pod, const NodeInfo& info) {
  return std::ranges::none_of(info.allocations, [&](const Allocation& it) {
    const Pod& other = it.owner.pod();
    return (!pod.exclusions.view().empty() || !other.exclusions.view().empty()) && other.uid != pod.uid &&
           Exclude(pod, other);
  });
}

Json SchedulingRules::NodeRulesOf(const Pod& pod) {
  Json rules = Parsed(pod.node_rules).is_object() ? Parsed(pod.node_rules) : Json(JsonObject());
  for (const std::string& claim : pod.volume_claims) {
    const auto found = volumes_().find(pod.ns + "/" + claim);
    if (found == volumes_().end() || found->second.is_null()) continue;
    const Json both = Intersection(At(rules, "affinity", "nodeAffinity", kRequiredAffinity), found->second);
    rules.as_object()["affinity"] = JsonObject{{"nodeAffinity", JsonObject{{kRequiredAffinity, both}}}};
  }
  return rules;
}

const Json& SchedulingRules::Parsed(const InternedText& text) {
  const auto [entry, is_new] = parsed_.try_emplace(text.view().data());
  if (is_new) entry->second = {text, Detached(ParseJson(text.view()).value_or(nullptr))};
  return entry->second.second;
}

// A waiting pod's volume may be made once it has a node. A running pod's exists, so one that is not known
// could be anywhere.
bool SchedulingRules::ReachesVolumes(const Pod& pod, const NodeTraits& node) {
  return std::ranges::all_of(pod.volume_claims, [&](const std::string& claim) {
    const auto found = volumes_().find(pod.ns + "/" + claim);
    return found != volumes_().end() ? SelectsNode(found->second, node) : pod.node.empty();
  });
}

// The labels of namespaces are not known, so a namespaceSelector is taken to select all.
bool SchedulingRules::Repels(const Json& term, const Pod& owner, const Pod& other) {
  const std::span<const Json> namespaces = ItemsOf(At(term, "namespaces"));
  const bool is_in_scope =
      !At(term, "namespaceSelector").is_null() ||
      (namespaces.empty() ? other.ns == owner.ns : std::ranges::contains(namespaces, other.ns, TextOf));
  return is_in_scope && SelectsLabels(At(term, "labelSelector"), ToTextMap(Parsed(other.labels)));
}

// On one node. A port conflicts whatever its protocol and address.
bool SchedulingRules::Exclude(const Pod& one, const Pod& other) {
  const auto repels = [&](const Pod& owner, const Pod& target) {
    return std::ranges::any_of(ItemsOf(At(Parsed(owner.exclusions), "terms")),
                               [&](const Json& term) { return Repels(term, owner, target); });
  };
  const std::span<const Json> ports = ItemsOf(At(Parsed(one.exclusions), "ports"));
  return repels(one, other) || repels(other, one) ||
         std::ranges::find_first_of(ports, ItemsOf(At(Parsed(other.exclusions), "ports"))) != ports.end();
}

void SchedulingRules::AddDomains(const Pod& owner, const Pod& other, const std::string& node,
                                 Domains& domains) {
  for (const Json& term : ItemsOf(At(Parsed(owner.exclusions), "terms"))) {
    if (At(term, "topologyKey") == kHostnameLabel || owner.uid == other.uid || !Repels(term, owner, other))
      continue;
    const NodeTraits* traits = traits_of_(node);
    if (traits == nullptr) continue;
    const std::string key = TextAt(term, "topologyKey");
    if (const auto value = traits->labels.Find(key)) domains.emplace(key, *value);
  }
}

const SchedulingRules::Domains& SchedulingRules::DomainsClosedTo(const Pod& pod) {
  const auto [entry, is_new] = closed_domains_.try_emplace(pod.uid);
  if (!is_new) return entry->second;
  const auto spans_nodes = [&](const Pod& it) {
    return !it.exclusions.view().empty() &&
           std::ranges::any_of(ItemsOf(At(Parsed(it.exclusions), "terms")),
                               [](const Json& term) { return At(term, "topologyKey") != kHostnameLabel; });
  };
  const auto for_each_pod = [&](auto visit) {
    cluster_.ForEachNodeInfo([&](const NodeInfo& info) {
      for (const Allocation& allocation : info.allocations) visit(allocation.owner);
    });
  };
  if (!with_exclusions_) {
    std::vector<Owner> found;
    for_each_pod([&](const Owner& it) {
      if (spans_nodes(it.pod())) found.push_back(it);
    });
    with_exclusions_ = std::move(found);
  }
  for (const Owner& other : *with_exclusions_) AddDomains(other.pod(), pod, other.pod().node, entry->second);
  if (spans_nodes(pod))
    for_each_pod([&](const Owner& it) { AddDomains(pod, it.pod(), it.pod().node, entry->second); });
  return entry->second;
}

}  // namespace gpuslice

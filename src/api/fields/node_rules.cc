#include "api/fields/node_rules.h"

#include "base/text.h"

namespace gpuslice {
namespace {

bool IsOpen(const NodeTraits& node, const std::string& label) {
  return node.may_have_any_value != nullptr && !node.labels.Find(label) && node.may_have_any_value(label);
}

// `label` is the value that the requirement's key has.
bool Satisfies(std::optional<std::string_view> label, const Json& requirement) {
  const std::string verb = TextAt(requirement, "operator");
  if (!label) return verb == "NotIn" || verb == "DoesNotExist";
  const std::span<const Json> values = ItemsOf(At(requirement, "values"));
  if (verb == "In" || verb == "NotIn") return std::ranges::contains(values, *label, TextOf) == (verb == "In");
  if (verb != "Gt" && verb != "Lt") return verb == "Exists";
  const auto has = ParseInteger(*label);
  const auto bound = values.size() == 1 ? ParseInteger(TextOf(values.front())) : std::nullopt;
  return has && bound && (verb == "Gt" ? *has > *bound : *has < *bound);
}

bool MatchesTerm(const Json& term, const NodeTraits& node) {
  const auto holds_for_label = [&](const Json& requirement) {
    const std::string key = TextAt(requirement, "key");
    return Satisfies(node.labels.Find(key), requirement) || IsOpen(node, key);
  };
  const auto holds_for_field = [&](const Json& requirement) {
    const std::string key = TextAt(requirement, "key");
    return Satisfies(key == "metadata.name" ? std::optional<std::string_view>(node.name) : std::nullopt,
                     requirement) ||
           IsOpen(node, key);
  };
  const bool is_empty =
      ItemsOf(At(term, "matchExpressions")).empty() && ItemsOf(At(term, "matchFields")).empty();
  return !is_empty && std::ranges::all_of(ItemsOf(At(term, "matchExpressions")), holds_for_label) &&
         std::ranges::all_of(ItemsOf(At(term, "matchFields")), holds_for_field);
}

bool ToleratesTaint(const Json& toleration, const NodeTraits::Taint& taint) {
  const auto is_blank_or = [&](const char* field, const std::string& value) {
    return TextAt(toleration, field).empty() || TextAt(toleration, field) == value;
  };
  return is_blank_or("effect", taint.effect) && is_blank_or("key", taint.key) &&
         (TextAt(toleration, "operator") == "Exists" || TextAt(toleration, "value") == taint.value);
}

}  // namespace

NodeTraits ReadTraits(const Json& node) {
  NodeTraits traits{.name = TextAt(node, "metadata", "name"),
                    .labels = NodeLabels(ToTextMap(At(node, "metadata", "labels"))),
                    .most_pods = QuantityAt(At(node, "status", "allocatable"), "pods")};
  for (const Json& taint : ItemsOf(At(node, "spec", "taints"))) {
    if (TextAt(taint, "effect") == "PreferNoSchedule") continue;
    traits.taints.push_back(
        {.key = TextAt(taint, "key"), .value = TextAt(taint, "value"), .effect = TextAt(taint, "effect")});
  }
  if (IsCordoned(node)) traits.taints.push_back({.key = kCordonTaint, .effect = "NoSchedule"});
  return traits;
}

bool IsCordoned(const Json& node) {
  const Json& cordoned = At(node, "spec", "unschedulable");
  return cordoned == true || cordoned == "true";
}

bool Selects(const Json& spec, const NodeTraits& node) {
  if (const std::string named = TextAt(spec, "nodeName"); !named.empty()) return named == node.name;
  const auto has_label = [&](const auto& wanted) {
    const std::optional<std::string_view> label = node.labels.Find(wanted.key());
    return label ? *label == TextOf(wanted.value()) : IsOpen(node, wanted.key());
  };
  return std::ranges::all_of(MembersOf(At(spec, "nodeSelector")), has_label) &&
         SelectsNode(At(spec, "affinity", "nodeAffinity", kRequiredAffinity), node);
}

bool SelectsNode(const Json& selector, const NodeTraits& node) {
  return selector.is_null() || std::ranges::any_of(ItemsOf(At(selector, "nodeSelectorTerms")),
                                                   [&](const Json& term) { return MatchesTerm(term, node); });
}

const NodeTraits::Taint* UntoleratedTaint(const Json& spec, const NodeTraits& node) {
  if (!TextOf(At(spec, "nodeName")).empty()) return nullptr;
  const auto found = std::ranges::find_if(node.taints, [&](const NodeTraits::Taint& taint) {
    return std::ranges::none_of(ItemsOf(At(spec, "tolerations")),
                                [&](const Json& toleration) { return ToleratesTaint(toleration, taint); });
  });
  return found != node.taints.end() ? &*found : nullptr;
}

bool SelectsLabels(const Json& selector, const TextMap& labels) {
  return !selector.is_null() && std::ranges::includes(labels, ToTextMap(At(selector, "matchLabels"))) &&
         std::ranges::all_of(ItemsOf(At(selector, "matchExpressions")), [&](const Json& requirement) {
           const auto label = labels.find(TextAt(requirement, "key"));
           return Satisfies(
               label != labels.end() ? std::optional<std::string_view>(label->second) : std::nullopt,
               requirement);
         });
}

bool DependsOnOtherPods(const Json& spec) {
  return !At(spec, "affinity", "podAffinity", kRequiredAffinity).is_null() ||
         !At(spec, "affinity", "podAntiAffinity", kRequiredAffinity).is_null() ||
         !ItemsOf(At(spec, "topologySpreadConstraints")).empty();
}

}  // namespace gpuslice

#include "cluster/budgets.h"

#include "api/fields/node_rules.h"
#include "api/fields/scheduling.h"
#include "base/text.h"

namespace gpuslice::cluster {
namespace {

// From the last refusal, so that a search through many refused pods is not begun again half way.
constexpr std::chrono::minutes kRefusalLife(1);

}  // namespace

Result<Budgets::Change> Budgets::Refresh(kube::Client& client, Duration age) {
  const Time now = Clock::now();
  if (listed_at_ && now - *listed_at_ < age) return Change::kNone;
  std::map<std::string, BudgetsByName> listed;
  const auto add = [&](const Json& object) {
    const auto figure = [&](const char* part, const char* name) {
      return IntegerOf(At(object, part, name)).value_or(0);
    };
    const std::string ns = TextAt(object, "metadata", "namespace");
    const std::string name = TextAt(object, "metadata", "name");
    const bool is_processed = figure("status", "observedGeneration") >= figure("metadata", "generation");
    const std::int64_t desired = figure("status", "desiredHealthy");
    listed[ns][name] = {
        .protection = {.name = ns + "/" + name,
                       .evictions_allowed = is_processed ? figure("status", "disruptionsAllowed") : 0,
                       .budgets = {ns + "/" + name}},
        .selector = Detached(At(object, "spec", "selector")),
        .lets_unready_pods_go = TextAt(object, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow" ||
                                (desired > 0 && figure("status", "currentHealthy") >= desired)};
  };
  const kube::Collection all{.resource = "poddisruptionbudgets", .group = "policy/v1", .page_size = 500};
  if (const auto version = kube::List(
          client, all, std::chrono::seconds(10), [&] { listed.clear(); }, add);
      !version)
    return std::unexpected(kube::ErrorOf(version.error()));
  Change change = ChangeTo(listed);
  if (!refusals_.empty() && now - last_refusal_ > kRefusalLife) {
    refusals_.clear();
    change = Change::kLooser;
  }
  listed_at_ = now;
  by_namespace_ = std::move(listed);
  covering_.clear();
  overlaps_.clear();
  return change;
}

const Protection* Budgets::ProtectionOf(const Pod& pod) {
  const auto refusal = refusals_.find(pod.uid);
  return refusal != refusals_.end() ? &refusal->second : BudgetOf(pod);
}

void Budgets::NoteEvicted(const Pod& pod) {
  if (Protection* budget = BudgetOf(pod)) --budget->evictions_allowed;
}

void Budgets::NoteRefused(const Pod& pod, Protection protection) {
  refusals_[pod.uid] = std::move(protection);
  last_refusal_ = Clock::now();
}

Budgets::Change Budgets::ChangeTo(const std::map<std::string, BudgetsByName>& listed) const {
  std::size_t same = 0;
  std::size_t known = 0;
  for (const auto& [ns, budgets] : by_namespace_) {
    const auto now_in_namespace = listed.find(ns);
    for (const auto& [name, was] : budgets) {
      if (now_in_namespace == listed.end() || !now_in_namespace->second.contains(name))
        return Change::kLooser;
      const Budget& is = now_in_namespace->second.at(name);
      if (is.selector != was.selector || is.protection.evictions_allowed > was.protection.evictions_allowed ||
          (is.lets_unready_pods_go && !was.lets_unready_pods_go))
        return Change::kLooser;
      same += is.protection == was.protection && is.lets_unready_pods_go == was.lets_unready_pods_go ? 1 : 0;
    }
  }
  for (const auto& [ns, budgets] : listed) known += budgets.size();
  return same == known ? Change::kNone : Change::kTighter;
}

Protection* Budgets::BudgetOf(const Pod& pod) {
  const auto budgets = by_namespace_.find(pod.ns);
  if (budgets == by_namespace_.end() || pod.readiness == Readiness::kPending) return nullptr;
  const auto [entry, is_new] = covering_.try_emplace(absl::HashOf(pod.ns, pod.labels.view()));
  Budget*& covering = entry->second;
  if (is_new) {
    const TextMap labels = LabelsOf(pod);
    std::vector<std::string> names;
    for (auto& [name, budget] : budgets->second) {
      if (!SelectsLabels(budget.selector, labels)) continue;
      covering = &budget;
      names.push_back(budget.protection.name);
    }
    if (names.size() > 1) {
      const std::string name = FirstFew(names, 3) + " (the API server evicts no pod that has several)";
      covering =
          &overlaps_.try_emplace(name, Budget{.protection = {.name = name, .budgets = names}}).first->second;
    }
  }
  if (covering == nullptr || (pod.readiness == Readiness::kNotReady && covering->lets_unready_pods_go))
    return nullptr;
  return &covering->protection;
}

}  // namespace gpuslice::cluster

#include "scheduler/controllers/evictor.h"

#include <fmt/format.h>

#include "api/pod.h"
#include "base/log.h"
#include "base/programs.h"
#include "base/text.h"
#include "report/cause.h"

namespace gpuslice::scheduler {
namespace {

std::string VictimList(const Victims& victims) {
  std::vector<std::string> names;
  std::set<std::string> nodes;
  for (const Victim& victim : victims) {
    names.push_back(FullName(victim.pod()));
    nodes.insert(victim.pod().node);
  }
  std::ranges::sort(names);
  return fmt::format("{} from {}", FirstFew(names, 8), FirstFew({nodes.begin(), nodes.end()}, 4));
}

std::string WhyEvicted(const Victim& victim, const Pod& pod, const std::string& whom) {
  std::string why =
      fmt::format("whose priority of {} is above this pod's {}", pod.priority, victim.owner.priority());
  if (victim.grounds == Grounds::kIdle)
    why = "because this pod has not used its GPU for longer than its idle timeout";
  if (victim.grounds == Grounds::kBorrowed)
    why = "because this pod's namespace had borrowed that room beyond its quota";
  const std::string where = victim.pod().node == pod.node ? " on a card of " + pod.node : "";
  return fmt::format("Evicted to make room{} for {}, {}{}", where, whom, why,
                     victim.pod().member ? ". Its whole group is evicted" : "");
}

std::string DescribeBlockers(const std::set<Protection>& blockers) {
  std::vector<std::string> budgets;
  std::vector<std::string> rules;
  for (const Protection& blocker : blockers) (blocker.is_budget ? budgets : rules).push_back(blocker.name);
  return "Idle, borrowing or less important pods could make room for this pod, but " +
         (budgets.empty() ? "an admission rule forbids evicting them: " + FirstFew(rules, 1)
                          : "a PodDisruptionBudget forbids evicting them: " + FirstFew(budgets, 3));
}

JsonObject BudgetsAnnotation(const std::set<Protection>& blockers) {
  constexpr std::size_t kMostNamed = 100;
  std::set<std::string> names;
  for (const Protection& blocker : blockers) names.insert_range(blocker.budgets);
  if (names.empty()) return {};
  return {{report::kBudgetsAnnotation, Join({std::from_range, names | std::views::take(kMostNamed)}, ",")}};
}

// It returns what forbids the eviction, or none. The error is a failure of the API server or a right that we
// lack, which says nothing about the pod.
Result<std::optional<Protection>> WhyNotEvictable(kube::Client& client, const Pod& victim) {
  const kube::Reply tried = client.Do(kube::EvictPod(kube::RefTo(victim), true));
  if (tried) return std::nullopt;
  // A budget answers 429, as a server that is busy does, and a webhook with any status. Only the text tells.
  const std::string& message = tried.error().message;
  const bool is_rule = message.contains("denied the request") || message.contains("denied request");
  const bool is_budget = message.contains("violate the pod's disruption budget") ||
                         message.contains("more than one PodDisruptionBudget") ||
                         message.starts_with("poddisruptionbudget.policy ");
  if (!is_rule && !is_budget) return std::unexpected(kube::ErrorOf(tried.error()));
  return Protection{
      .is_budget = !is_rule,
      .name = fmt::format("for {} the API server says: {}", FullName(victim), Shorten(message, 250)),
      .budgets = is_rule ? std::vector<std::string>() : std::vector{victim.ns + "/*"}};
}

}  // namespace

bool Evictor::MayEvict(const Victims& victims) const {
  const auto is_idle = [](const Victim& victim) { return victim.grounds == Grounds::kIdle; };
  return mode_ == Preemption::kOn || (!victims.empty() && std::ranges::all_of(victims, is_idle));
}

Result<bool> Evictor::RefreshBudgets(Duration age) {
  return budgets_.Refresh(client_, age).transform([&](cluster::Budgets::Change change) {
    if (change == cluster::Budgets::Change::kLooser) cache_.ProtectionsLoosened();
    return change != cluster::Budgets::Change::kNone;
  });
}

Result<bool> Evictor::FindProtectedVictim(const Victims& victims) {
  for (const Pod& victim : victims | std::views::transform(&Victim::pod)) {
    const auto tried = WhyNotEvictable(client_, victim);
    if (!tried) return std::unexpected(tried.error());
    const std::optional<Protection>& protection = *tried;
    if (!protection) continue;
    // A budget that is newer than our list is better known by its name, and for all its pods.
    if (Result<bool> changed = protection->is_budget ? RefreshBudgets({}) : false; changed != false)
      return changed;
    budgets_.NoteRefused(victim, *protection);
    return true;
  }
  return false;
}

bool Evictor::StillWaits(const Pod& pod) {
  const kube::Reply reply = client_.Do(kube::GetPod(kube::RefTo(pod), std::chrono::seconds(10)));
  const Pod now = ReadPod(kube::DocumentIn(reply).value_or(nullptr));
  return now.uid == pod.uid && now.node.empty() && !now.is_ending;
}

Result<> Evictor::EvictFor(const Pod& pod, const std::string& whom, const Victims& victims) {
  for (const Victim& victim : victims) {
    if (Result<> evicted = Evict(victim.pod(), "GPUPreempted", WhyEvicted(victim, pod, whom)); !evicted)
      return evicted;
  }
  if (!victims.empty())
    Post(pod, "GPUPreempting", fmt::format("Evicted {}; the room is kept for this pod", VictimList(victims)));
  return {};
}

Result<> Evictor::Evict(const Pod& victim, const std::string& reason, const std::string& message) {
  const kube::Reply evicted = client_.Do(kube::EvictPod(kube::RefTo(victim), false));
  if (!evicted)
    return evicted.error().status == 404 ? Result<>() : std::unexpected(kube::ErrorOf(evicted.error()));
  budgets_.NoteEvicted(victim);
  Post(victim, reason, message);
  return {};
}

void Evictor::ReportWouldEvict(const Pod& pod, const Victims& victims) {
  Post(pod, "GPUWouldPreempt",
       fmt::format("Evicting {} would make room for this pod, but preemption is set only to report",
                   VictimList(victims)));
}

void Evictor::ReportBlockers(const Pod& pod, const std::set<Protection>& blockers) {
  Post(pod, "GPUPreemptionBlocked", DescribeBlockers(blockers), BudgetsAnnotation(blockers));
}

void Evictor::Post(const Pod& pod, const std::string& reason, const std::string& message,
                   JsonObject annotations) {
  log::Info(FullName(pod) + ": " + message);
  post_({.kind = "Pod",
         .object = kube::RefTo(pod),
         .reason = reason,
         .message = message,
         .component = kSchedulerProgram,
         .annotations = std::move(annotations)});
}

}  // namespace gpuslice::scheduler

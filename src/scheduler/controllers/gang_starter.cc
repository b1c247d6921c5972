#include "scheduler/controllers/gang_starter.h"

#include <fmt/format.h>

#include "api/gang.h"
#include "base/text.h"
#include "base/url.h"

namespace gpuslice::scheduler {

using namespace std::chrono_literals;

std::vector<std::string> GangStarter::Turns::Take(const std::vector<std::string>& gangs, Duration interval) {
  constexpr std::size_t kMostPerTick = 5;
  std::vector<std::string> taken;
  std::map<std::string, Time> due;
  for (const std::string& gang : gangs) {
    Time& next = due[gang] = due_[gang];
    if (next > Clock::now() || taken.size() == kMostPerTick) continue;
    next = Clock::now() + interval;
    taken.push_back(gang);
  }
  due_ = std::move(due);
  return taken;
}

void GangStarter::Tick() {
  const Time started = Clock::now();
  const SchedulerCache::GangsToTend gangs = cache_.TendGangs(started);
  const auto note = [&](const std::string& gang, const Result<>& outcome) {
    if (!outcome)
      trouble_.Report(fmt::format("cannot start or end the group {}: {}", gang, outcome.error().Text()));
  };
  for (const std::string& gang : pod_groups_.Take(gangs.with_pod_groups, 10s)) ReadPodGroup(gang);
  for (const std::string& gang : incomplete_.Take(gangs.incomplete, 30s)) note(gang, CountSucceeded(gang));
  for (const std::string& gang : partial_.Take(gangs.partial, 5s)) note(gang, EndPartial(gang));
  for (const std::string& gang : gangs.to_plan) {
    if (Clock::now() - started > 100ms) break;
    note(gang, Start(gang));
  }
  if (reported_.size() > 10'000) reported_.clear();
}

// It is read on demand, so that a cluster with no PodGroups needs neither a watch nor a right.
void GangStarter::ReadPodGroup(const std::string& gang) {
  const std::vector<std::string> names = Split(gang, '/');
  const kube::Reply reply =
      client_.Do({.path = fmt::format("/apis/{}/namespaces/{}/podgroups/{}", kPodGroupApi,
                                      UrlEncode(names.front()), UrlEncode(names.back())),
                  .timeout = 5s});
  // The API server names an object that is missing, but not a kind that it lacks.
  const int status = reply ? 200 : reply.error().status;
  const bool has_no_kind = status == 404 && !reply.error().message.starts_with("podgroups.");
  if (!reply && status != 403 && !has_no_kind) return;
  std::optional<Pod> first;
  cache_.WithLedger([&](Ledger& ledger) {
    const Gang known = ledger.GangNamed(gang);
    if (known.size == 0 && !known.waiting.empty()) first = *known.waiting.front();
    ledger.SetGangSize(gang, ReadPodGroupSize(kube::DocumentIn(reply).value_or(nullptr)));
  });
  if (reply || !first) return;
  evictor_.Post(
      *first, "GPUOptionIgnored",
      fmt::format(
          "The pods of the PodGroup {} start one by one, because {}; or else give them the annotation {}",
          Printable(names.back()),
          has_no_kind ? "the cluster has no PodGroups; install that CRD"
                      : "gpuslice-scheduler may not get podgroups; grant that right",
          kGroupSizeAnnotation));
}

Result<> GangStarter::Start(const std::string& gang) {
  const auto [first, plan] =
      cache_.PlanGang(gang, [this](const Pod& pod) { return evictor_.ProtectionOf(pod); }, Clock::now());
  const bool may_evict = evictor_.MayEvict(plan.victims);
  if (!plan.victims.empty() || !plan.blockers.empty()) {
    // What stands in the way of an eviction can go with no change to the ledger.
    cache_.PlanGangAgain(gang, Clock::now() + kBudgetsAgeForBlocked);
    if (evictor_.mode() == Preemption::kOff && (plan.victims.empty() || !may_evict)) return {};
    const Result<bool> is_outdated = IsOutdated(plan.victims);
    if (is_outdated == true) cache_.PlanGangAgain(gang, {});
    if (is_outdated != false) return is_outdated.transform([](bool) {});
  }
  const auto is_news = [&](const char* reason) { return std::exchange(reported_[gang], reason) != reason; };
  if (plan.placed.empty()) {
    if (!plan.blockers.empty() && is_news("blocked")) evictor_.ReportBlockers(first, plan.blockers);
    return {};
  }
  if (!plan.victims.empty() && !may_evict) {
    if (is_news("reported")) evictor_.ReportWouldEvict(first, plan.victims);
    return {};
  }
  return CarryOut(gang, first, plan);
}

Result<> GangStarter::CarryOut(const std::string& gang, const Pod& first, const GangPlan& plan) {
  if (const Result<bool> moved = defragmenter_.MoveInstead(first.uid, plan.victims); moved != false)
    return moved.transform([](bool) {});
  if (!plan.victims.empty() && !evictor_.StillWaits(first)) return {};
  if (!cache_.StartGang(gang, plan, Clock::now())) return {};
  reported_.erase(gang);
  const Result<> evicted = evictor_.EvictFor(first, "the group " + gang, plan.victims);
  if (evicted) trouble_.Clear();
  if (!evicted) cache_.InterruptGang(gang, Clock::now());
  return evicted;
}

// Whether the budgets have changed since the plan, or a dry run finds a victim protected.
Result<bool> GangStarter::IsOutdated(const Victims& victims) {
  return evictor_.RefreshBudgets(kBudgetsAgeForEvicting).and_then([&](bool has_changed) {
    return has_changed || !evictor_.MayEvict(victims) ? Result<bool>(has_changed)
                                                      : evictor_.FindProtectedVictim(victims);
  });
}

Result<> GangStarter::EndPartial(const std::string& name) {
  if (Result<> counted = CountSucceeded(name); !counted) return counted;
  Gang gang;
  std::vector<Pod> bound;
  cache_.WithLedger([&](const Ledger& ledger) {
    gang = ledger.GangNamed(name);
    for (const Pod* pod : gang.IsPartial() ? gang.bound : std::vector<const Pod*>()) bound.push_back(*pod);
  });
  if (bound.empty()) return {};
  const std::string message = fmt::format(
      "Evicted because only {} of the {} GPU pods of its group {} have cards, and the others find none; the "
      "group starts again when all fit",
      bound.size(), gang.Needed(), Printable(gang.ShortName()));
  Result<> outcome;
  for (const Pod& pod : bound) {
    if (Result<> evicted = evictor_.Evict(pod, "GPUGroupIncomplete", message); !evicted)
      outcome = std::move(evicted);
  }
  return outcome;
}

Result<> GangStarter::CountSucceeded(const std::string& name) {
  kube::Collection succeeded{.resource = "pods",
                             .field_selector = kube::FieldIs("status.phase", "Succeeded")};
  cache_.WithLedger([&](const Ledger& ledger) {
    const Gang gang = ledger.GangNamed(name);
    if (gang.waiting.empty()) return;
    const Pod& member = *gang.waiting.front();
    succeeded.ns = member.ns;
    succeeded.label_selector = fmt::format("{}={}", member.member->label, gang.ShortName());
  });
  if (succeeded.ns.empty()) return {};
  int count = 0;
  const auto listed = kube::List(client_, succeeded, 10s, [&] { count = 0; }, [&](const Json&) { ++count; });
  if (!listed) return std::unexpected(kube::ErrorOf(listed.error()));
  cache_.WithLedger([&](Ledger& ledger) { ledger.SetSucceededMembers(name, count); });
  return {};
}

}  // namespace gpuslice::scheduler

// The part of SchedulerCache that starts a gang's pods all together or not at all.
//
//   refused --a plan--> clearing --the victims are gone--> gathering --every member is booked--> binding
//
// Filter refuses each member once, which tells on which nodes it may run. A plan then reserves room for all
// of them in one step. Each member's bind books its cards, and waits for the others'.
#include <fmt/format.h>

#include "scheduler/cache/cache.h"
#include "scheduler/cache/replan_interval.h"

namespace gpuslice::scheduler {
namespace {

using Step = GangStart::Step;

// After a start that failed, a gang waits this long, and twice as long after the next.
constexpr Duration kFirstGangBackOff = std::chrono::seconds(2);
constexpr Duration kLongestGangBackOff = std::chrono::minutes(5);
constexpr Duration kCreationLength = std::chrono::seconds(10);  // For a controller to make all the pods.
constexpr Duration kLongestWaitForGangPlan = std::chrono::seconds(10);
// kube-scheduler's backoff spreads the members' tries over 10 s.
constexpr Duration kGangOfferLife = std::chrono::seconds(30);

}  // namespace

std::optional<Refusal> SchedulerCache::WhyGangWaits(const Pod& pod) const {
  if (!pod.member) return std::nullopt;
  const auto start = gang_starts_.find(pod.member->gang);
  if (start != gang_starts_.end() && start->second.Admits(pod.uid)) return std::nullopt;
  Gang gang = ledger_.GangNamed(pod.member->gang);
  gang.size = std::max(gang.size, pod.member->size);
  if (!gang.StartsTogether()) return std::nullopt;
  return RefusalOf(Refusal::Cause::kGangWaits,
                   Flaw(fmt::format("waits until the pods of its group {} can all start", gang.ShortName()),
                        "kubectl gpuslice explain says how many exist and how many fit"));
}

bool SchedulerCache::StartsWithGang(const Pod& pod) const {
  return pod.member && (gang_starts_.contains(pod.member->gang) || WhyGangWaits(pod));
}

// A member keeps the node of the plan, unless kube-scheduler's own rules have taken that away.
void SchedulerCache::NarrowForGang(const FilterArgs& args, NodeFilter& filter, FilterResult& result) {
  const Promise* own = ledger_.FindReservation(args.pod.uid);
  const auto planned = std::ranges::find(result.passed, own->allocation.node(),
                                         [&](std::size_t node) { return args.nodes[node]; });
  result.passed = {planned != result.passed.end() ? *planned : result.passed.front()};
  const NodeInfo& info = *ledger_.FindNodeInfo(args.nodes[result.passed.front()]);
  if (info.node.name == own->allocation.node()) return;
  if (auto fit = filter.Place(info)) {
    ledger_.PutPromise(PlacedOn(own->allocation.owner.pod(), info.node.name, std::move(fit->placement)),
                       own->terms);
  }
}

SchedulerCache::GangsToTend SchedulerCache::TendGangs(Time now) {
  std::unique_lock lock(mutex_);
  for (auto next = gang_starts_.begin(); next != gang_starts_.end();) {
    auto& [name, start] = *next++;
    Advance(name, start, now);
  }
  const std::vector<std::string> names = ledger_.GangsWithUnboundPods();
  std::erase_if(gang_waits_,
                [&](const auto& entry) { return !std::ranges::binary_search(names, entry.first); });
  GangsToTend to_tend;
  std::vector<std::tuple<std::int64_t, Time, std::string>> ranked;
  for (const std::string& name : names) {
    lock.unlock();  // So that filter does not wait for them all.
    lock.lock();
    const Gang gang = ledger_.GangNamed(name);
    if (gang.waiting.empty()) continue;
    const Pod& first = *gang.waiting.front();
    GangWait& wait = gang_waits_.try_emplace(name, GangWait{.since = now}).first->second;
    if (first.member->size == 0) to_tend.with_pod_groups.push_back(name);
    wait.incomplete_since = gang.Existing() < gang.size ? std::min(wait.incomplete_since, now) : Time::max();
    if (wait.incomplete_since <= now - kCreationLength) to_tend.incomplete.push_back(name);
    wait.partial_since = gang.IsPartial() ? std::min(wait.partial_since, now) : Time::max();
    if (gang.IsPartial() && now - wait.partial_since >= options_.gang_timeout)
      to_tend.partial.push_back(name);
    if (!gang.StartsTogether()) {
      RequeueMembersOf(gang);
    } else if (gang.size > 0 && !gang_starts_.contains(name) && now >= wait.plan_at &&
               wait.planned_for != ledger_.changes()) {
      ranked.emplace_back(-std::int64_t{first.priority}, wait.since, name);
    }
  }
  std::ranges::sort(ranked);
  to_tend.to_plan.assign_range(std::views::elements<2>(ranked));
  return to_tend;
}

void SchedulerCache::Advance(const std::string& name, GangStart& start, Time now) {
  const auto is_waiting = [&](const std::string& uid) {
    const Pod* pod = ledger_.FindPod(uid);
    return pod != nullptr && pod->node.empty() && !pod->is_ending;
  };
  if (start.step == Step::kBinding) {
    if (now >= start.deadline || std::ranges::none_of(start.members, is_waiting)) EndGangStart(name);
    return;
  }
  const auto is_there = [&](const std::string& uid) { return ledger_.FindPod(uid) != nullptr; };
  const auto is_ending = [&](const std::string& uid) {
    return is_there(uid) && ledger_.FindPod(uid)->is_ending;
  };
  if (start.step == Step::kClearing && std::ranges::any_of(start.awaited, is_ending))
    start.deadline = now + kGatheringLength;
  if (now >= start.deadline || !std::ranges::all_of(start.members, is_waiting)) {
    GiveUpGangStart(name, now);
  } else if (start.step == Step::kClearing && std::ranges::none_of(start.awaited, is_there)) {
    start.step = Step::kGathering;
    start.deadline = now + kGatheringLength;
    for (const std::string& uid : start.members) {
      if (RefusedPod* refused = backlog_.Find(uid)) refused->is_requeued = true;
      to_requeue_.push_back(kube::RefTo(*ledger_.FindPod(uid)));
    }
  }
}

void SchedulerCache::RequeueMembersOf(const Gang& gang) {
  for (const Pod* pod : gang.waiting) {
    RefusedPod* refused = backlog_.Find(pod->uid);
    if (refused != nullptr && refused->WaitsForGang() && !refused->is_requeued) Requeue(*refused, *pod);
  }
}

void SchedulerCache::EndGangStart(const std::string& name) {
  const auto start = gang_starts_.extract(name);
  for (const std::string& uid : start ? start.mapped().members : std::set<std::string>())
    ledger_.DropPromise(uid, Purpose::kGang);
}

void SchedulerCache::GiveUpGangStart(const std::string& name, Time now) {
  GangWait& wait = gang_waits_.try_emplace(name, GangWait{.since = now}).first->second;
  wait.back_off = std::clamp(2 * wait.back_off, kFirstGangBackOff, kLongestGangBackOff);
  wait.plan_at = now + wait.back_off;
  EndGangStart(name);
}

// A member that has lost its room would keep the others waiting in vain. It returns why that pod now waits.
std::optional<Refusal> SchedulerCache::GiveUpGangOf(const Pod& refused, Time now) {
  const auto start = refused.member ? gang_starts_.find(refused.member->gang) : gang_starts_.end();
  if (start == gang_starts_.end() || start->second.step != Step::kGathering) return std::nullopt;
  GiveUpGangStart(start->first, now);
  return WhyGangWaits(refused);
}

// The waiting members for which kube-scheduler has offered nodes.
std::vector<RefusedPod*> SchedulerCache::ReadyMembersOf(const Gang& gang) {
  std::vector<RefusedPod*> ready;
  for (const Pod* pod : gang.waiting) {
    RefusedPod* refused = backlog_.Find(pod->uid);  // NOLINT(misc-const-correctness): the callers change it.
    if (refused != nullptr && refused->WaitsForGang() && !refused->is_requeued) ready.push_back(refused);
  }
  if (!gang.booked.empty() || std::cmp_less(ready.size(), gang.Needed())) ready.clear();
  return ready;
}

SchedulerCache::PlannedGang SchedulerCache::PlanGang(const std::string& name, ProtectionOf protection_of,
                                                     Time now) {
  const Time began = Clock::now();
  GangInput input;
  bool may_evict = false;
  {
    const std::scoped_lock lock(mutex_);
    const Gang gang = ledger_.GangNamed(name);
    const std::vector<RefusedPod*> ready =
        gang.size > 0 && gang.StartsTogether() ? ReadyMembersOf(gang) : std::vector<RefusedPod*>();
    if (ready.empty() || gang_starts_.contains(name)) return {};
    gang_waits_[name].planned_for = ledger_.changes();
    input = {.cluster = ledger_.snapshot().Fork(),
             .needed = static_cast<std::size_t>(gang.Needed()),
             .evicted = EvictedPods()};
    for (const RefusedPod* refused : ready) {
      input.members.push_back(
          {.owner = Owner(*ledger_.FindPod(refused->uid)), .nodes = NodesOfferedFor(*refused)});
    }
    const Pod& least = LeastImportantOf(input);
    for (auto& [number, owners] : ReservationsAgainst(least)) input.reserved.append_range(owners);
    may_evict = std::ranges::all_of(gang.waiting, &Pod::may_preempt) &&
                (ledger_.HasPodBelow(least.priority) || ledger_.HasIdlePods() || ledger_.HasBorrowers());
  }
  GangPlan plan = PlaceGang(input);
  const bool needs_evictions = plan.placed.size() < input.needed && may_evict;
  if (ScheduleNextGangPlan(name, needs_evictions, began, now)) {
    const Time evictions_began = Clock::now();
    plan = PlanEvictionsForGang(input, protection_of);
    const std::scoped_lock lock(mutex_);
    gang_waits_[name].evict_at =
        now + ReplanInterval(evictions_began, gang_waits_.size(), kLongestWaitForEvictionPlan);
  }
  if (plan.placed.size() < input.needed) plan = {.blockers = std::move(plan.blockers)};
  return {.first = input.members.front().owner.pod(), .plan = std::move(plan)};
}

// Returns whether to plan evictions now. That costs far more than a look at the free room, and so is rarer.
bool SchedulerCache::ScheduleNextGangPlan(const std::string& name, bool needs_evictions, Time began,
                                          Time now) {
  const std::scoped_lock lock(mutex_);
  GangWait& wait = gang_waits_[name];
  wait.plan_at = now + ReplanInterval(began, gang_waits_.size(), kLongestWaitForGangPlan);
  if (needs_evictions && now < wait.evict_at) wait.planned_for = 0;
  return needs_evictions && now >= wait.evict_at;
}

bool SchedulerCache::StartGang(const std::string& name, const GangPlan& plan, Time now) {
  const std::scoped_lock lock(mutex_);
  const Gang gang = ledger_.GangNamed(name);
  gang_waits_[name].evict_at = {};  // The plan has found room, so a new one is worth its cost.
  if (!gang.StartsTogether() || std::cmp_less(plan.placed.size(), gang.Needed())) return false;
  const auto has_old_offer = [&](const RefusedPod* refused) { return now - refused->since > kGangOfferLife; };
  if (!plan.victims.empty() && std::ranges::any_of(ReadyMembersOf(gang), has_old_offer)) {
    RequeueMembersOf(gang);
    return false;
  }
  GangStart& start = gang_starts_[name] = {.deadline = now + kGatheringLength};
  for (const Victim& victim : plan.victims) start.awaited.push_back(victim.owner.uid());
  for (const Owner& other : plan.leaving) start.awaited.push_back(other.uid());
  for (const Pod& placed : plan.placed) ledger_.DropReservation(placed.uid);
  for (const Pod& placed : plan.placed) {
    // The plan is of a moment ago.
    const NodeInfo* info = ledger_.FindNodeInfo(placed.node);
    const Pod* pod = FindWaiting(placed.uid);
    if (info == nullptr || pod == nullptr || !FitsOnceGone(placed, *info, start.awaited)) {
      gang_waits_[name].planned_for = 0;
      EndGangStart(name);
      return false;
    }
    start.members.insert(placed.uid);
    ledger_.PutPromise(placed, {.purpose = Purpose::kGang, .expires = Time::max()});
  }
  Advance(name, start, now);
  return true;
}

bool SchedulerCache::FitsOnceGone(const Pod& placed, const NodeInfo& info,
                                  const std::vector<std::string>& gone) const {
  const Loads charge = ChargeOf(placed, info.node);
  const std::optional<Allowance> allowance = AllowanceOnceGone(placed, kEvicting, gone);
  if (allowance && allowance->Exceeded(QuotaUseOf(placed.request, charge, info.node)) != nullptr)
    return false;
  const Loads booked = OccupancyOnceGone(placed, info, kEvicting, gone).booked;
  return std::ranges::all_of(std::views::zip(info.node.cards, charge, booked), [](const auto& it) {
    const auto& [card, own, others] = it;
    return own.pods == 0 || HoldsBoth(card, own, others);
  });
}

void SchedulerCache::InterruptGang(const std::string& name, Time now) {
  const std::scoped_lock lock(mutex_);
  GiveUpGangStart(name, now);
}

void SchedulerCache::PlanGangAgain(const std::string& name, Time when) {
  const std::scoped_lock lock(mutex_);
  gang_waits_[name].planned_for = 0;
  gang_waits_[name].plan_at = when;
  if (when == Time()) gang_waits_[name].evict_at = when;
}

SchedulerCache::GangBind SchedulerCache::MayBindGang(const std::string& name,
                                                     const std::set<std::string>& booked, Time now) {
  const std::scoped_lock lock(mutex_);
  const auto found = gang_starts_.find(name);
  if (found == gang_starts_.end() || found->second.step == Step::kClearing) return GangBind::kNever;
  GangStart& start = found->second;
  if (start.step == Step::kGathering) {
    if (!std::ranges::includes(booked, start.members)) return GangBind::kLater;
    if (std::ranges::any_of(start.members,
                            [&](const std::string& uid) { return ledger_.NodesOf(uid).empty(); })) {
      GiveUpGangStart(name, now);
      return GangBind::kNever;
    }
    start.step = Step::kBinding;
    start.deadline = now + kGangBindingLength;
  }
  return GangBind::kNow;
}

}  // namespace gpuslice::scheduler

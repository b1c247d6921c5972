// The part of SchedulerCache that answers kube-scheduler's own preemption, which knows nothing of cards.
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {
namespace {

// kube-scheduler stops looking for candidates once it has this many, or a tenth of the nodes.
constexpr std::size_t kLeastSampled = 100;
constexpr int kMostSamplesMissed = 50;

// As kube-scheduler does, it first avoids breaking a budget.
std::pair<std::int64_t, Severity> SeverityOf(const Candidate& candidate, const Ledger& ledger) {
  Severity severity;
  for (const std::string& uid : candidate.victims) {
    const Pod* victim = ledger.FindPod(uid);
    if (victim == nullptr || victim->is_ending) continue;
    severity.Add(victim->priority,
                 victim->owner == Controller::kNone ? Loss::kNotRecreated : Loss::kWaitsForRoom,
                 MemoryIn(ChargeOf(*victim, *ledger.FindNode(candidate.node))));
  }
  return {candidate.budget_violations, severity};
}

// Those whose cards the pod may have. None if kube-scheduler must not evict them: it would take a part of a
// gang, or another namespace's pod for one that borrows.
std::optional<std::vector<std::string>> GpuVictimsOf(const Candidate& candidate, const NodeInfo& info,
                                                     const Pod& pod, bool borrows) {
  std::vector<std::string> uids;
  for (const Allocation& allocation : info.allocations) {
    const Pod& other = allocation.owner.pod();
    if (other.is_ending || !std::ranges::contains(candidate.victims, other.uid)) continue;
    if (other.member || (borrows && AsksForGpu(other) && other.ns != pod.ns)) return std::nullopt;
    if (MayEvict(pod, allocation)) uids.push_back(other.uid);
  }
  return uids;
}

const Pod* AsWatched(const Pod* pod, const Ledger& ledger) {
  const Pod* watched = ledger.FindPod(pod->uid);
  return watched != nullptr && AsksForGpu(*watched) ? watched : pod;
}

}  // namespace

std::vector<std::size_t> SchedulerCache::Preempt(const PreemptArgs& args, bool may_free_cards, Time now) {
  const std::vector<Candidate>& candidates = args.candidates;
  const Pod asked = args.pod.claims ? WithClaims({.pod = args.pod}).pod : args.pod;
  if (!AsksForGpu(asked)) return {std::from_range, std::views::iota(std::size_t{0}, candidates.size())};
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  // The call is unauthenticated, and what it reserves binds other pods by this one's priority.
  const Pod& pod = *AsWatched(&asked, ledger_);
  if (StartsWithGang(pod)) return {};  // It would make room for a part.
  NodeFilter filter = FilterFor(pod, kEvicting);
  filter.TrustKubeScheduler();

  std::vector<std::size_t> elsewhere;  // Where the pod needs no card of ours.
  std::vector<std::tuple<std::pair<std::int64_t, Severity>, std::size_t, Placement>> fitting;
  NodeSet known;
  for (const auto& [position, candidate] : std::views::enumerate(candidates)) {
    const NodeInfo* info = ledger_.FindNodeInfo(candidate.node);
    if (info == nullptr) continue;
    known.Add(info->number);
    std::optional<Placement> placement = PlaceAfterVictims(candidate, *info, pod, may_free_cards, filter);
    if (!placement) continue;
    if (placement->cards.empty()) {
      elsewhere.push_back(static_cast<std::size_t>(position));
    } else {
      fitting.emplace_back(SeverityOf(candidate, ledger_), position, std::move(*placement));
    }
  }

  RefusedPod& refused = NoteCandidates(pod, filter, std::move(known), now);
  Promise* own = ledger_.FindReservation(pod.uid);
  if (own != nullptr && own->terms.purpose == Purpose::kEviction) {
    if (own->terms.is_interrupted || AwaitsVictim(*own)) return {};
    const auto is_elsewhere = [&](const auto& entry) {
      return candidates[std::get<1>(entry)].node != own->allocation.node();
    };
    if (!std::ranges::all_of(fitting, is_elsewhere)) {
      elsewhere.clear();
      std::erase_if(fitting, is_elsewhere);
    } else if (candidates.size() >= kLeastSampled && ++own->terms.samples_missed <= kMostSamplesMissed) {
      // Its card has been cleared already, on a node that the next sample may have.
      own->terms.expires = now + kEvictionLength;
      Requeue(refused, pod);
      return {};
    }
  }
  const bool has_no_place = elsewhere.empty() && fitting.empty();
  if (has_no_place && RoomKeptFor(pod.uid) == nullptr) GiveUpReservation(pod.uid);
  if (has_no_place) return {};
  ledger_.DropReservation(pod.uid);
  if (!elsewhere.empty()) {
    backlog_.Remove(pod.uid);
    return elsewhere;
  }

  auto& [severity, position, placement] =
      *std::ranges::min_element(fitting, {}, [](const auto& entry) { return std::get<0>(entry); });
  refused.candidates = {};
  ReserveForEviction(
      PlacedOn(pod, candidates[position].node, std::move(placement)),
      {.revision = args.revision, .awaited = candidates[position].victims, .is_nominated = true}, now);
  return {position};
}

std::optional<Placement> SchedulerCache::PlaceAfterVictims(const Candidate& candidate, const NodeInfo& info,
                                                           const Pod& pod, bool may_free_cards,
                                                           NodeFilter& filter) {
  std::optional<std::vector<std::string>> victims =
      GpuVictimsOf(candidate, info, pod, ledger_.WouldBorrow(pod));
  if (!victims) return std::nullopt;
  // kube-scheduler deletes its victims whatever their budget says, which no card is freed at the price of.
  if (!may_free_cards || candidate.budget_violations > 0) victims->clear();
  filter.Suppose(info, OccupancyOnceGone(pod, info, kEvicting, *victims));
  auto fit = filter.Place(info);
  return fit ? std::optional(std::move(fit->placement)) : std::nullopt;
}

RefusedPod& SchedulerCache::NoteCandidates(const Pod& pod, const NodeFilter& filter, NodeSet candidates,
                                           Time now) {
  // kube-scheduler calls filter just before, unless its own filters left no node.
  const RefusedPod* before = backlog_.Find(pod.uid);
  const bool was_offered = before != nullptr && !before->is_requeued && before->candidates.IsEmpty() &&
                           now - before->since < kHoldLength;
  const QuotaUse least_use = was_offered ? Smaller(before->least_use, filter.LeastUse()) : filter.LeastUse();
  RefusedPod& refused = NoteRefusal(pod, least_use, now);
  refused.offered = was_offered ? std::move(refused.offered) - candidates : NodeSet();
  refused.candidates = std::move(candidates);
  refused.has_met_quota = true;  // It may have, on the nodes with larger cards.
  return refused;
}

void SchedulerCache::ReserveForEviction(Pod placed, Promise::Terms terms, Time now) {
  terms.purpose = Purpose::kEviction;
  terms.expires = now + kEvictionLength;
  const NodeInfo& info = *ledger_.FindNodeInfo(placed.node);
  const Loads needed = ChargeOf(placed, info.node);
  const auto is_on_its_card = [&](const Slice& slice) { return needed[slice.card].pods > 0; };
  for (const Allocation& other : info.allocations) {
    if (other.owner.pod().is_ending && std::ranges::any_of(other.slices, is_on_its_card))
      terms.awaited.push_back(other.owner.uid());
  }
  ledger_.PutPromise(std::move(placed), std::move(terms));
}

bool SchedulerCache::AwaitsEndingPod(const Promise& reservation) const {
  return std::ranges::any_of(reservation.terms.awaited, [&](const std::string& uid) {
    const Pod* pod = ledger_.FindPod(uid);
    return pod != nullptr && pod->is_ending;
  });
}

// Our own victims count before the watch shows them ending. kube-scheduler's do not: it may have failed to
// delete them, and then it asks again.
bool SchedulerCache::AwaitsVictim(const Promise& reservation) const {
  if (reservation.terms.is_nominated) return AwaitsEndingPod(reservation);
  return std::ranges::any_of(reservation.terms.awaited,
                             [&](const std::string& uid) { return ledger_.FindPod(uid) != nullptr; });
}

}  // namespace gpuslice::scheduler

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

}  // namespace

std::vector<std::size_t> SchedulerCache::Preempt(const PreemptArgs& args, bool may_free_cards, Time now) {
  const std::vector<Candidate>& candidates = args.candidates;
  if (!AsksForGpu(args.pod)) return {std::from_range, std::views::iota(std::size_t{0}, candidates.size())};
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  // The call is unauthenticated, and what it reserves binds other pods by this one's priority.
  const Pod* watched = ledger_.FindPod(args.pod.uid);
  const Pod& pod = watched != nullptr && AsksForGpu(*watched) ? *watched : args.pod;
  NodeFilter filter = FilterFor(pod, kEvicting);
  filter.TrustKubeScheduler();

  std::vector<std::size_t> elsewhere;  // Where the pod needs no card of ours.
  std::vector<std::tuple<std::pair<std::int64_t, Severity>, std::size_t, Placement>> fitting;
  NodeSet known;
  for (const auto& [position, candidate] : std::views::enumerate(candidates)) {
    const NodeInfo* info = ledger_.FindNodeInfo(candidate.node);
    if (info == nullptr) continue;
    known.Add(info->number);
    // kube-scheduler deletes its victims whatever their budget says, which no card is freed at the price of.
    const bool frees_cards = may_free_cards && candidate.budget_violations == 0;
    filter.Suppose(*info, OccupancyOnceGone(pod, *info, kEvicting,
                                            frees_cards ? candidate.victims : std::vector<std::string>()));
    auto fit = filter.Place(*info);
    if (fit && fit->placement.cards.empty()) {
      elsewhere.push_back(static_cast<std::size_t>(position));
    } else if (fit) {
      fitting.emplace_back(SeverityOf(candidate, ledger_), position, std::move(fit->placement));
    }
  }

  RefusedPod& refused = NoteCandidates(pod, filter, std::move(known), now);
  Reservation* own = reservations_.Find(pod.uid);
  if (own != nullptr && own->kind == Reservation::Kind::kEviction) {
    if (own->is_interrupted || AwaitsVictim(*own)) return {};
    const auto is_elsewhere = [&](const auto& entry) {
      return candidates[std::get<1>(entry)].node != own->pod.node;
    };
    if (!std::ranges::all_of(fitting, is_elsewhere)) {
      elsewhere.clear();
      std::erase_if(fitting, is_elsewhere);
    } else if (candidates.size() >= kLeastSampled && ++own->samples_missed <= kMostSamplesMissed) {
      // Its card has been cleared already, on a node that the next sample may have.
      own->until = now + Reservation::kEvictionLife;
      Requeue(refused, pod);
      return {};
    }
  }
  reservations_.Drop(pod.uid);
  if (!elsewhere.empty()) backlog_.Remove(pod.uid);
  if (!elsewhere.empty() || fitting.empty()) return elsewhere;

  auto& [severity, position, placement] =
      *std::ranges::min_element(fitting, {}, [](const auto& entry) { return std::get<0>(entry); });
  refused.candidates = {};
  ReserveForEviction({.pod = PlacedOn(pod, candidates[position].node, std::move(placement)),
                      .revision = args.revision,
                      .awaited = candidates[position].victims,
                      .is_nominated = true},
                     now);
  return {position};
}

RefusedPod& SchedulerCache::NoteCandidates(const Pod& pod, const NodeFilter& filter, NodeSet candidates,
                                           Time now) {
  // kube-scheduler calls filter just before, unless its own filters left no node.
  const RefusedPod* before = backlog_.Find(pod.uid);
  const bool was_offered = before != nullptr && !before->is_requeued && before->candidates.IsEmpty() &&
                           now - before->since < Holds::kLength;
  const QuotaUse least_use = was_offered ? Smaller(before->least_use, filter.LeastUse()) : filter.LeastUse();
  RefusedPod& refused = NoteRefusal(pod, least_use, now);
  refused.offered = was_offered ? std::move(refused.offered) - candidates : NodeSet();
  refused.candidates = std::move(candidates);
  refused.has_met_quota = true;  // It may have, on the nodes with larger cards.
  return refused;
}

void SchedulerCache::ReserveForEviction(Reservation reservation, Time now) {
  reservation.kind = Reservation::Kind::kEviction;
  reservation.until = now + Reservation::kEvictionLife;
  const Node& node = *ledger_.FindNode(reservation.pod.node);
  const Loads needed = ChargeOf(reservation.pod, node);
  for (const Pod* other : ledger_.PodsOn(node.name)) {
    if (!other->is_ending || !AsksForGpu(*other)) continue;
    const auto is_shared = [](const auto& loads) {
      return std::get<0>(loads).pods > 0 && std::get<1>(loads).pods > 0;
    };
    const Loads charge = ChargeOf(*other, node);
    if (std::ranges::any_of(std::views::zip(needed, charge), is_shared))
      reservation.awaited.push_back(other->uid);
  }
  reservations_.Put(std::move(reservation));
}

bool SchedulerCache::AwaitsEndingPod(const Reservation& reservation) const {
  return std::ranges::any_of(reservation.awaited, [&](const std::string& uid) {
    const Pod* pod = ledger_.FindPod(uid);
    return pod != nullptr && pod->is_ending;
  });
}

// Our own victims count before the watch shows them ending. kube-scheduler's do not: it may have failed to
// delete them, and then it asks again.
bool SchedulerCache::AwaitsVictim(const Reservation& reservation) const {
  if (reservation.is_nominated) return AwaitsEndingPod(reservation);
  return std::ranges::any_of(reservation.awaited,
                             [&](const std::string& uid) { return ledger_.FindPod(uid) != nullptr; });
}

}  // namespace gpuslice::scheduler

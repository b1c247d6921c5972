#include "simulation/promises.h"

#include <fmt/format.h>

#include "simulation/mig_cards.h"
#include "simulation/teams.h"

namespace gpuslice::simulation {
namespace {

std::map<std::string, Gibibytes> CardsByNode(const std::list<Kubelet>& kubelets) {
  std::map<std::string, Gibibytes> cards;
  for (const Kubelet& kubelet : kubelets) cards[kubelet.node()] = kubelet.cards();
  return cards;
}

}  // namespace

Promises::Promises(const Store& store, std::list<Kubelet>& kubelets, std::list<ControlPlane>& planes,
                   bool books_are_exact, scheduler::Options options)
    : store_(store),
      kubelets_(kubelets),
      planes_(planes),
      books_are_exact_(books_are_exact),
      options_(std::move(options)),
      evictions_(store, moves_, CardsByNode(kubelets)) {
  for (Kubelet& kubelet : kubelets) {
    kubelet.OnRefusal([this, &kubelet](const std::string& why) {
      const Newcomer& newcomer = newcomers_[kubelet.node()];
      if (!newcomer.has_always_fitted) return;
      if (why.contains("cannot tell which") && store_.Find(newcomer.uid)->shape.has_fixed_name &&
          !World().faults().empty()) {
        World().Fault("refusal rather than a guess", newcomer.uid, 0ms);
      } else {
        Break(fmt::format("4: {} fits, but was refused: {}", newcomer.uid, why));
      }
    });
  }
}

std::string Promises::Check() {
  std::uint64_t changes = 0;
  for (const Kubelet& kubelet : kubelets_) changes += kubelet.changes();
  // The sums change only with these.
  const bool has_changed = std::exchange(changes_, changes) != changes || revision_ < store_.log().size();
  ReadLog();
  for (const Kubelet& kubelet : kubelets_) {
    if (has_changed) CheckCards(kubelet);
    if (has_changed || newcomers_[kubelet.node()].uid != kubelet.newcomer()) CheckNewcomer(kubelet);
  }
  if (options_.defragmentation == scheduler::Defragmentation::kOn) moves_.Update();
  if (has_changed) {
    FindWhoFits();
    FindResizesThatFit();
    FindPartialGangs();
    CheckTeams();
    evictions_.Update();
    stranded_since_ = moves_.Stranded();
  }
  is_settled_ = true;
  CheckBookings();
  CheckGrants();
  for (const Kubelet& kubelet : kubelets_) CheckInstances(kubelet);
  // An Allocate that is in doubt holds up its node, and the pods that wait for room there.
  const Time last_allocate = std::ranges::max(kubelets_ | std::views::transform(&Kubelet::last_allocate));
  const bool is_held_up =
      World().now() < last_allocate + (World().faults().empty() ? kSoon : kSoonAfterFault);
  for (auto& [uid, since] : fits_since_) {
    if (!moves_.Reserved().empty()) since = World().now();  // Its room may be that of a move.
    if (IsOverdue(since) && !is_held_up) Break("4: " + uid + " fits, but does not start");
  }
  for (const auto& [uid, since] : resize_fits_since_) {
    if (IsOverdue(since) && !is_held_up) Break("4: the resize of " + uid + " fits, but is not carried out");
  }
  CheckGangs();
  CheckMoves(is_held_up);
  CheckEvictions(is_held_up);
  return broken_;
}

void Promises::ReadLog() {
  for (; revision_ < store_.log().size(); ++revision_) {
    const Change& change = store_.log()[revision_];
    if (!change.after) continue;
    const bool is_gone = change.is_removal || HasEnded(*change.after);
    if (is_gone) gone_since_.emplace(change.after->uid, change.when);
    if (is_gone || change.after->is_deleting) have_lost_members_.insert(change.after->shape.gang);
  }
}

void Promises::CheckGangs() {
  for (const auto& [gang, since] : partial_since_) {
    const bool is_undisturbed =
        books_are_exact_ && World().faults().empty() && !have_lost_members_.contains(gang);
    if (is_undisturbed && World().now() > since + 2s)
      Break("6: the pods of " + gang + " do not start together");
    if (IsOverdue(std::max(since, World().faults_end()) + options_.gang_timeout))
      Break("6: " + gang + " stays partly bound");
  }
}

void Promises::CheckMoves(bool is_held_up) {
  for (const auto& [uid, since] : moves_.Reserved()) {
    if (IsOverdue(since + scheduler::kEvictionLength)) Break("8: room stays reserved for the move of " + uid);
  }
  if (!books_are_exact_ || !World().faults().empty()) return;
  for (const auto& [uid, since] : stranded_since_) {
    if (IsOverdue(since) && !is_held_up) Break("8: " + uid + " was moved, but its replacement gets no node");
  }
}

// A pod that lacks both a card and CPU has its victims evicted in turn, so the time runs from the last one's
// end.
void Promises::CheckEvictions(bool is_held_up) {
  if (evictions_.open().empty()) return;
  Time last_end;
  for (const Store::Eviction& eviction : store_.evictions()) {
    const auto gone = gone_since_.find(eviction.victim->uid);
    last_end = std::max(last_end, gone != gone_since_.end() ? gone->second : World().now());
  }
  if (IsOverdue(last_end) && !is_held_up) {
    Break("5: " + evictions_.open().front().victim->uid +
          " was evicted, but no more important pod got a node");
  }
}

// A pod that is deleted by force counts no longer, although its containers take a moment to stop.
void Promises::CheckCards(const Kubelet& kubelet) {
  Gibibytes granted;
  Gibibytes used;
  for (const auto& [uid, admitted] : kubelet.admitted()) {
    const PodVersion pod = store_.Find(uid);
    if (!pod) continue;
    AddUse(granted, kubelet.containers().Granted(uid, admitted.shape), admitted.cards);
    AddUse(used, kubelet.containers().Held(uid, admitted.shape), admitted.cards);
    if (pod->record != admitted.cards) {
      Break(fmt::format("2: {} has{}, but its record says{}", uid, ToString(admitted.cards),
                        ToString(pod->record)));
    }
  }
  Gibibytes booked = books_are_exact_ ? BookedOn(kubelet, "") : Gibibytes();
  for (const auto& [id, size] : kubelet.cards()) {
    if (used[id] > size) Break(fmt::format("1: {} of {} GiB are in use on {}", used[id], size, id));
    if (granted[id] > size) Break(fmt::format("1: {} of {} GiB are granted on {}", granted[id], size, id));
    if (booked[id] > size) Break(fmt::format("1: {} of {} GiB are booked on {}", booked[id], size, id));
    for (int slice = 0; IsOnDemand(id) && slice < size / kSliceGibibytes; ++slice) {
      if (std::max(granted[SliceKey(id, slice)], booked[SliceKey(id, slice)]) > kSliceGibibytes)
        Break(fmt::format("1: two pods have slice {} of {}", slice, id));
    }
  }
}

void Promises::CheckInstances(const Kubelet& kubelet) {
  std::set<std::string> in_use;
  for (const auto& [uid, admitted] : kubelet.admitted()) {
    if (!admitted.shape.is_isolated) continue;
    const std::string& id = *admitted.cards.begin()->second.begin();
    in_use.insert(admitted.device);
    // As for cards, a pod that is deleted by force counts no longer.
    if (!admitted.is_running || !store_.Find(uid)) continue;
    if (instance_owners_.try_emplace(fmt::format("{}/{}", kubelet.boots(), admitted.device), uid)
            .first->second != uid)
      Break(fmt::format("9: {} has passed from one pod to {}", id, uid));
    if (ValueOf(InstancesOn(id.substr(0, id.find('/'))), id) != admitted.device)
      Break(fmt::format("9: {} runs, but its instance {} is gone", uid, id));
  }
  for (const auto& [card, size] : kubelet.cards()) {
    for (const auto& [id, uuid] : InstancesOn(card)) {
      Time& since = instance_used_at_.try_emplace(uuid, World().now()).first->second;
      if (in_use.contains(uuid)) {
        since = World().now();
      } else if (IsOverdue(std::max(since, kubelet.last_allocate()))) {
        Break(fmt::format("9: the instance {} is no pod's, but stays", id));
      }
    }
  }
}

Gibibytes Promises::BookedOn(const Kubelet& kubelet, const std::string& except_uid) const {
  Gibibytes booked;
  for (const auto& [uid, pod] : store_.pods()) {
    if (pod->node == kubelet.node() && !HasEnded(*pod) && uid != except_uid)
      AddUse(booked, kubelet.containers().Granted(uid, pod->shape), pod->record);
  }
  return booked;
}

void Promises::CheckNewcomer(const Kubelet& kubelet) {
  Newcomer& newcomer = newcomers_[kubelet.node()];
  if (newcomer.uid != kubelet.newcomer()) newcomer = {.uid = kubelet.newcomer()};
  const PodVersion pod = store_.Find(newcomer.uid);
  if (!pod || pod->is_deleting || !Fits(pod->shape, kubelet.cards(), BookedOn(kubelet, pod->uid)))
    newcomer.has_always_fitted = false;
}

// The kubelet counts gpushare's devices by the pods' specs, so a shrink frees none.
bool Promises::HasDevicesFor(const Shape& shape, const Kubelet& kubelet) const {
  int left = std::ranges::fold_left(std::views::values(kubelet.cards()), 0, std::plus());
  for (const auto& [uid, pod] : store_.pods()) {
    if (pod->node == kubelet.node() && !HasEnded(*pod) && pod->shape.asks_gpushare)
      left -= PeakOf(pod->shape);
  }
  return !shape.asks_gpushare || PeakOf(shape) <= left;
}

// For a gang, which has one container to a pod, the count is exact. For other pods it is only 0 or more.
int Promises::HowManyFit(const Shape& shape) const {
  int count = 0;
  for (const Kubelet& kubelet : kubelets_) {
    Gibibytes booked = BookedOn(kubelet, "");
    if (!Fits(shape, kubelet.cards(), booked) || !HasDevicesFor(shape, kubelet) ||
        shape.cores > store_.FreeCores(kubelet.node()))
      continue;
    for (const auto& [id, size] : kubelet.cards()) count += CopiesThatFit(shape, id, size, booked);
  }
  return count;
}

bool Promises::CanReclaim(const Shape& shape) const {
  return std::ranges::any_of(kubelets_, [&](const Kubelet& kubelet) {
    return std::ranges::any_of(std::views::values(store_.pods()), [&](const PodVersion& victim) {
      return victim->node == kubelet.node() && !HasEnded(*victim) && MayReclaim(store_, shape, *victim) &&
             Fits(shape, kubelet.cards(), BookedOn(kubelet, victim->uid));
    });
  });
}

bool Promises::MayRoomBeKeptFrom(const ApiPod& pod) const {
  return options_.keep_percent > 0 &&
         std::ranges::any_of(std::views::values(store_.pods()), [&](const PodVersion& other) {
           return other->uid != pod.uid && other->node.empty() &&
                  other->shape.priority >= pod.shape.priority &&
                  HowManyFit(other->shape) < std::max(other->shape.gang_size, 1);
         });
}

// It then waits, as after it has skipped the extender.
bool Promises::IsClaimCrowdedOut(const ApiPod& pod) const {
  const Kubelet& kubelet = *std::ranges::find(kubelets_, pod.node, &Kubelet::node);
  Gibibytes booked = BookedOn(kubelet, "");
  return pod.shape.has_claim &&
         std::ranges::any_of(pod.record | std::views::values | std::views::join,
                             [&](const std::string& id) { return booked[id] > kubelet.cards().at(id); });
}

// A bound pod is owed its start, or the kubelet's refusal.
void Promises::FindWhoFits() {
  const auto gangs = CountGangs(store_);
  const auto is_owed_a_node = [&](const ApiPod& pod) {
    const int together = PodsToStartWith(pod.shape, gangs);
    if (together == 0 || !QuotaAllows(store_, pod.shape, together) || MayRoomBeKeptFrom(pod)) return false;
    return HowManyFit(pod.shape) >= together || (pod.shape.gang.empty() && CanReclaim(pod.shape));
  };
  std::map<std::string, Time> fits_since;
  for (const auto& [uid, pod] : store_.pods()) {
    if (pod->phase != "Pending" || (pod->node.empty() ? !is_owed_a_node(*pod) : IsClaimCrowdedOut(*pod)))
      continue;
    fits_since[uid] = fits_since_.emplace(uid, World().now()).first->second;
  }
  fits_since_ = std::move(fits_since);
}

void Promises::FindPartialGangs() {
  std::map<std::string, Time> partial_since;
  for (const auto& [name, gang] : CountGangs(store_)) {
    if (gang.IsPartial()) partial_since[name] = partial_since_.emplace(name, World().now()).first->second;
  }
  partial_since_ = std::move(partial_since);
}

void Promises::CheckTeams() {
  for (const Store::Eviction& eviction : store_.evictions()) {
    if (eviction.when == World().now() && books_are_exact_ && World().faults().empty() &&
        !moves_.WasPlanned(eviction.victim->uid) && LeavesTeamBelowQuota(store_, eviction))
      Break("7: the reclaim of " + eviction.victim->uid + " leaves its team below its quota");
  }
  if (store_.evictions().size() > 100) Break("7: the evictions do not end");
  for (const auto& [team, quota] : store_.quotas()) {
    if (books_are_exact_ && UseOf(store_, team) > quota.figure + quota.borrow_limit)
      Break(fmt::format("7: {} has {} GiB, which is past its borrow limit", team, UseOf(store_, team)));
  }
}

// A shrink always fits. Room that is kept for a waiting pod is not for growth.
void Promises::FindResizesThatFit() {
  std::map<std::string, Time> fits_since;
  for (const Kubelet& kubelet : kubelets_) {
    for (const auto& [uid, admitted] : kubelet.admitted()) {
      const PodVersion pod = store_.Find(uid);
      if (!pod || pod->phase != "Running" || IsInit(pod->shape, pod->shape.gibibytes.size() - 1)) continue;
      const int wished = Wished(*pod).gibibytes.back();
      const int granted = kubelet.containers().Granted(uid, pod->shape).gibibytes.back();
      if (wished == granted) continue;
      Gibibytes booked = BookedOn(kubelet, uid);
      AddUse(booked, Wished(*pod), admitted.cards);
      const auto holds = [&](const auto& card) { return booked[card.first] <= card.second; };
      if (wished < granted || (std::ranges::all_of(kubelet.cards(), holds) && !MayRoomBeKeptFrom(*pod)))
        fits_since[uid] = resize_fits_since_.emplace(uid, World().now()).first->second;
    }
  }
  resize_fits_since_ = std::move(fits_since);
}

void Promises::CheckBookings() {
  for (ControlPlane& plane : planes_) {
    if (plane.cache() == nullptr) continue;
    plane.cache()->WithLedger([&](const Ledger& ledger) {
      for (const Kubelet& kubelet : kubelets_) {
        for (const Pod* pod : ledger.PodsOn(kubelet.node())) {
          CheckBooking(pod->uid, plane.name());
          const Pod* seen = ledger.FindPod(pod->uid);
          if (seen != nullptr && seen != pod && !seen->node.empty())
            Break(fmt::format("3: {} counts {} twice", plane.name(), pod->uid));
        }
      }
    });
  }
}

void Promises::CheckGrants() {
  for (const Kubelet& kubelet : kubelets_) {
    AgentView& view = agents_[kubelet.node()];
    if (kubelet.agent() == nullptr) {
      view = {};
    } else if (view.agent == nullptr || view.generation != kubelet.agent()->state().Generation()) {
      view = {.agent = kubelet.agent(), .generation = kubelet.agent()->state().Generation()};
      const auto [pods, grants, claims] = view.agent->state().Take();
      // A kubelet that was down may never say that a claim has ended. The agent finds that out once a minute.
      const Time audited = World().faults().empty() ? Time() : World().faults_end() + 1min;
      for (const auto& [uid, grant] : claims) view.holders.emplace_back(grant.claim.name, audited);
      for (const auto& [uid, seen] : pods) {
        if (HoldsBooking(seen.pod)) view.holders.emplace_back(uid, Time());
      }
      for (const auto& [uid, grant] : grants) view.holders.emplace_back(uid, grant.made);
    }
    for (const auto& [uid, since] : view.holders) CheckBooking(uid, kubelet.node(), since);
  }
}

void Promises::CheckBooking(const std::string& uid, const std::string& holder, Time since) {
  const auto gone = gone_since_.find(uid);
  if (gone != gone_since_.end() && IsOverdue(std::max(gone->second, since)))
    Break(fmt::format("3: {} is gone, but {} still counts it", uid, holder));
}

bool Promises::IsOverdue(Time since) {
  is_settled_ = false;
  return World().now() > std::max(since + kSoon, World().faults_end() + kSoonAfterFault);
}

void Promises::Break(std::string promise) {
  if (broken_.empty()) broken_ = std::move(promise);
}

}  // namespace gpuslice::simulation

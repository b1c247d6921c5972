#include "agent/grants/node_state.h"

#include "base/log.h"

namespace gpuslice::agent {

kube::Subscriber NodeState::Subscriber() {
  const auto replace = [this](std::vector<NodePod> list, kube::Revision revision, Time listed) {
    Change([&] {
      state_.pods = ByUid(std::move(list), state_.pods, revision_);
      Reach(revision);
      DropOutdatedPods();
      DropEndedGrants(state_.grants, state_.pods, listed);
      for (const auto& [uid, seen] : state_.pods) AdoptIfStarted(state_.grants, seen, node_, Clock::now());
    });
    knows_pods_ = true;
  };
  const auto put = [this](const NodePod& seen, kube::Revision revision) {
    Change([&] {
      Reach(revision);
      if (IsOutdated(seen.pod)) return;
      if (state_.pods.insert_or_assign(seen.pod.uid, WithFirstSight(seen, state_.pods, revision)).second) {
        log::Debug("the watch shows " + FullName(seen.pod));
      }
      if (seen.pod.phase == Phase::kFinished) state_.grants.erase(seen.pod.uid);
      AdoptIfStarted(state_.grants, seen, node_, Clock::now());
    });
  };
  const auto remove = [this](const NodePod& seen, kube::Revision) {
    Change([&] {
      state_.pods.erase(seen.pod.uid);
      state_.grants.erase(seen.pod.uid);
    });
  };
  return kube::Subscribe<NodePod>(NodePodReader(node_), replace, put, remove);
}

Node NodeState::NodeNow() const {
  Node now = node_;
  const std::scoped_lock lock(mutex_);
  now.cards = cards_now_;
  now.resizes = resizes_.by_pod;
  now.idle_pods = idle_pods_;
  now.freed = resizes_.freed;
  for (Card& card : now.cards) {
    if (const auto grown = resizes_.grown.find(card.id); grown != resizes_.grown.end())
      card.grown = grown->second;
    if (const auto slices = foreign_slices_.find(card.id); slices != foreign_slices_.end())
      card.mig.foreign_slices = slices->second;
  }
  return now;
}

CardFigures NodeState::Figures() const {
  const std::scoped_lock lock(mutex_);
  return figures_;
}

void NodeState::SetCardsNow(std::vector<Card> cards, CardFigures figures) {
  const std::scoped_lock lock(mutex_);
  cards_now_ = std::move(cards);
  figures_ = std::move(figures);
}

void NodeState::SetResizes(NodeResizes resizes) {
  const std::scoped_lock lock(mutex_);
  if (resizes != resizes_) ++generation_;
  resizes_ = std::move(resizes);
}

void NodeState::SetIdlePods(std::set<std::string> uids) {
  const std::scoped_lock lock(mutex_);
  idle_pods_ = std::move(uids);
}

void NodeState::SetForeignSlices(const std::string& card, SliceMask slices) {
  const std::scoped_lock lock(mutex_);
  foreign_slices_[card] = slices;
}

std::vector<GpuTime> NodeState::GpuTimes() const {
  const std::scoped_lock lock(mutex_);
  return gpu_times_;
}

void NodeState::SetGpuTimes(std::vector<GpuTime> times) {
  const std::scoped_lock lock(mutex_);
  gpu_times_ = std::move(times);
}

NodeState::Snapshot NodeState::Take() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

std::uint64_t NodeState::Generation() const {
  const std::scoped_lock lock(mutex_);
  return generation_;
}

bool NodeState::HasStrayGrants(Time made_before) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(state_.grants, [&](const auto& entry) {
    return HasEnded(entry.first, entry.second, state_.pods, made_before);
  });
}

NodeState::Snapshot NodeState::WithList(std::vector<NodePod> list, kube::Revision revision, Time asked) {
  Snapshot known;
  Change([&] {
    known.pods = ByUid(std::move(list), state_.pods, revision_);
    for (const auto& [uid, grant] : state_.grants) {
      if (HasEnded(uid, grant, known.pods, asked) && revision > revision_) ended_[uid] = revision;
    }
    DropOutdatedPods();
    DropEndedGrants(state_.grants, known.pods, asked);
    known.grants = state_.grants;
    known.claims = state_.claims;
  });
  return known;
}

void NodeState::ChangeGrants(const std::function<void(Grants&)>& change) {
  Change([&] { change(state_.grants); });
}

void NodeState::ChangeClaims(const std::function<void(ClaimGrants&)>& change) {
  Change([&] { change(state_.claims); });
}

void NodeState::Change(const std::function<void()>& change) {
  const std::scoped_lock lock(mutex_);
  change();
  ++generation_;
}

void NodeState::Reach(kube::Revision revision) {
  revision_ = revision;
  std::erase_if(ended_, [&](const auto& entry) { return entry.second <= revision; });
}

bool NodeState::IsOutdated(const Pod& pod) const {
  return pod.phase != Phase::kFinished && ended_.contains(pod.uid);
}

void NodeState::DropOutdatedPods() {
  std::erase_if(state_.pods, [&](const auto& entry) { return IsOutdated(entry.second.pod); });
}

bool CachedState::Refresh() {
  const std::uint64_t generation = state_.Generation();
  if (std::exchange(generation_, generation) == generation) return false;
  copy_ = state_.Take();
  return true;
}

std::set<std::string> BusyCards(const NodeState::Snapshot& known, const Node& node) {
  std::set<std::string> busy;
  for (const Tenant& tenant : TenantsOf(known.pods, known.grants, known.claims, node))
    busy.insert_range(std::views::keys(tenant.shares));
  return busy;
}

std::vector<const Pod*> PodsOn(const std::string& card, const NodeState::Snapshot& known, const Node& node) {
  const std::size_t position = FindCard(node, card).value_or(0);
  std::vector<const Pod*> pods;
  for (const NodePod& seen : std::views::values(known.pods)) {
    const auto has_by_claim = [&](const ClaimGrant& it) {
      return EntryFor(it.claim, seen.pod) != nullptr &&
             std::ranges::contains(it.allocation, card, &ClaimedCard::card);
    };
    if ((HoldsBooking(seen.pod) &&
         ChargeOf(AsGranted(seen.pod, known.grants, node), node)[position] != Load{}) ||
        std::ranges::any_of(std::views::values(known.claims), has_by_claim))
      pods.push_back(&seen.pod);
  }
  return pods;
}

Pods ByUid(std::vector<NodePod> list, const Pods& known, kube::Revision version) {
  Pods pods;
  for (NodePod& seen : list) {
    const std::string uid = seen.pod.uid;
    pods[uid] = WithFirstSight(std::move(seen), known, version);
  }
  return pods;
}

}  // namespace gpuslice::agent

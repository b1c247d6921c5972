#include "scheduler/cache/cache.h"

#include <numeric>

#include "api/pod.h"
#include "scheduler/cache/scores.h"

namespace gpuslice::scheduler {
namespace {

// Filter hands out the room of this many nodes itself, and leaves the rest to TakePodsToRequeue.
constexpr int kMostNodesHandedOutByFilter = 2;

const Refusal kUnknownNode{.reason = {.cause = Refusal::Cause::kUnknownNode}};

}  // namespace

void Books::WithLedger(const std::function<void(Ledger&)>& use) {
  const std::scoped_lock lock(mutex_);
  use(ledger_);
}

Verdict Books::Filter(const Question& question, Time now) {
  const Pod& pod = question.pod;
  Verdict verdict;
  if (!AsksForGpu(pod)) {
    verdict.passed.resize(question.nodes.size());
    std::ranges::iota(verdict.passed, std::size_t{0});
    return verdict;
  }
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  holds_.Drop(pod.uid);
  reservations_.Drop(pod.uid, Reservation::Kind::kVolume);
  passed_with_volumes_.erase(pod.uid);
  // Room that has just appeared goes to the more important pods that wait for it.
  if (backlog_.HasPodAbove(pod.priority)) {
    if (RefusedPod* refused = backlog_.Find(pod.uid)) refused->is_requeued = true;  // It is here already.
    CollectImprovements();
    for (int node = 0; node < kMostNodesHandedOutByFilter; ++node) HandOutOneNode(now);
  }
  Judge judge = JudgeOf(pod, kFiltering);
  judge.TrustKubeScheduler();
  BriefOnAllNodes(judge, pod, kFiltering);
  const Reservation* own = reservations_.Find(pod.uid);
  const Account* nominated =
      own != nullptr && own->is_nominated ? ledger_.FindAccount(own->pod.node) : nullptr;
  Refusals refusals;
  NodeSet offered;
  bool has_unknown_node = false;
  verdict.passed.reserve(question.nodes.size());
  ledger_.ForEachAccount(question.nodes, [&](std::size_t node, const Account* account) {
    if (account == nullptr) {
      refusals.Add(node, kUnknownNode);
      has_unknown_node = true;
    } else if (const auto refusal = judge.WhyNot(*account)) {
      refusals.Add(node, *refusal);
      offered.Add(account->number);
      if (account == nominated) verdict.nominated = node;
    } else {
      verdict.passed.push_back(node);
    }
  });
  verdict.rejections = std::move(refusals).Summarize();
  if (!verdict.passed.empty()) {
    backlog_.Remove(pod.uid);
    if (!pod.volume_claims.empty() && passed_with_volumes_.emplace(pod.uid, now).second)
      with_volumes_.push_back(pod.uid);
    if (verdict.passed.size() == 1) Hold(judge, question, verdict.passed.front(), now);
    return verdict;
  }
  RefusedPod& refused = NoteRefusal(pod, judge.LeastUse(), now);
  const Rejection* nearest = NearestOf(verdict.rejections);
  refused.nearest = nearest != nullptr ? nearest->refusal : kUnknownNode;
  refused.has_met_quota = refused.has_met_quota || refused.nearest.reason.cause == Refusal::Cause::kOverQuota;
  refused.offered = std::move(offered);
  refused.candidates = {};
  refused.has_unknown_node = has_unknown_node;
  return verdict;
}

std::vector<int> Books::Prioritize(const Question& question, Time now) {
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  Judge judge = JudgeOf(question.pod, kRanking);
  judge.TrustKubeScheduler();
  BriefOnAllNodes(judge, question.pod, kRanking);
  std::vector<std::optional<double>> costs(question.nodes.size());
  ledger_.ForEachAccount(question.nodes, [&](std::size_t node, const Account* account) {
    if (account != nullptr) costs[node] = judge.Cost(*account);
  });
  Scores scores = ScoresFor(question.nodes, costs);
  if (scores.best) Hold(judge, question, *scores.best, now);
  return std::move(scores.of_nodes);
}

Result<Booked> Books::Book(const Pod& pod, const std::string& node, Time now) {
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  holds_.Drop(pod.uid);
  reservations_.Drop(pod.uid, Reservation::Kind::kVolume);
  reservations_.Drop(pod.uid, Reservation::Kind::kRequeue);
  passed_with_volumes_.erase(pod.uid);
  const Account* account = ledger_.FindAccount(node);
  if (account == nullptr) return AsksForGpu(pod) ? std::unexpected(Describe(kUnknownNode)) : Result<Booked>();
  const auto place = [&](View view) {
    Judge judge = JudgeOf(pod, view);
    judge.TrustKubeScheduler();
    judge.Suppose(*account, RoomFor(pod, *account, view));
    return judge.Place(*account);
  };
  // A hold or a requeue is a guess and a bind is a fact, so those give way when nothing else is free.
  auto fit = place(kRanking).or_else([&](const Refusal&) { return place(kFirm); });
  if (!fit) return std::unexpected(Describe(fit.error()));
  Booked booked;
  if (!fit->placement.cards.empty()) {
    booked.annotations = PlacementAnnotations(pod, fit->placement, account->node, Stage::kBooked);
  }
  booked.id = ledger_.Book(PlacedOn(pod, node, std::move(fit->placement)));
  return booked;
}

std::optional<Books::Blame> Books::WhyNoNode(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  const Pod* pod = ledger_.FindPod(uid);
  if (pod == nullptr) return std::nullopt;
  const auto was_told = [&](const Refusal& refusal) {
    return pod->holdup.message.contains(Describe(refusal));
  };
  // Filter was offered only the nodes that the pod may run on, so its answer is better while it stands.
  if (const RefusedPod* refused = backlog_.Find(uid);
      refused != nullptr && !refused->is_requeued && was_told(refused->nearest))
    return Blame{.cause = report::CauseOf(refused->nearest), .was_told = true};
  Judge judge(*pod, *policy_, ledger_.AllowanceFor(*pod));
  Refusals refusals;
  std::vector<const Node*> nodes;
  bool fits = false;
  ledger_.ForEachAccount([&](const Account& account) {
    const std::optional<Refusal> refusal = fits ? std::nullopt : judge.WhyNot(account);
    if (refusal) refusals.Add(nodes.size(), *refusal);
    nodes.push_back(&account.node);
    fits = !refusal;
  });
  const std::vector<Rejection> rejections = std::move(refusals).Summarize();
  const Rejection* nearest = NearestOf(rejections);
  if (fits || nearest == nullptr) return std::nullopt;
  std::vector<std::string> names;
  names.reserve(nearest->nodes.size());
  for (const std::size_t node : nearest->nodes) names.push_back(nodes[node]->name);
  // Only the first few are shown. Every instance must show the same, so that their events are one.
  std::ranges::partial_sort(names, names.begin() + std::min<std::ptrdiff_t>(std::ssize(names), 3));
  return Blame{.cause = report::AsOverallCause(report::CauseOf(nearest->refusal), names),
               .was_told = was_told(nearest->refusal)};
}

std::vector<std::string> Books::TakePodsWithVolumes() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(with_volumes_, {});
}

std::optional<Pod> Books::AwaitingVolume(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  const Pod* pod = passed_with_volumes_.contains(uid) ? FindWaiting(uid) : nullptr;
  return pod != nullptr ? std::optional(*pod) : std::nullopt;
}

void Books::KeepForVolume(const std::string& uid, const std::string& node, Time now) {
  const std::scoped_lock lock(mutex_);
  if (passed_with_volumes_.erase(uid) == 0) return;
  holds_.Drop(uid);
  ReserveForVolume(uid, node, now);
}

void Books::ReserveForVolume(const std::string& uid, const std::string& node, Time now) {
  const Pod* pod = FindWaiting(uid);
  const Account* account = ledger_.FindAccount(node);
  if (pod == nullptr || account == nullptr) return;
  reservations_.Drop(uid);
  std::optional<Pod> placed =
      PlaceIn(RoomFor(*pod, *account, kFiltering), *pod, *account, kFiltering).or_else([&] {
        return PlaceIn(RoomFor(*pod, *account, kFirm), *pod, *account, kFirm);
      });
  if (placed) {
    reservations_.Put({.kind = Reservation::Kind::kVolume,
                       .pod = std::move(*placed),
                       .until = now + Reservation::kVolumeLife});
  }
}

const Pod* Books::FindWaiting(const std::string& uid) const {
  const Pod* pod = ledger_.FindPod(uid);
  return pod != nullptr && !pod->is_ending && ledger_.NodesOf(uid).empty() ? pod : nullptr;
}

void Books::CatchUp(Time now) {
  for (const Pod& held : holds_.TakeExpired(now)) {
    if (passed_with_volumes_.contains(held.uid)) ReserveForVolume(held.uid, held.node, now);
  }
  policy_->Learn(ledger_.TakeTurnover(), ledger_);
}

Room Books::RoomFor(const Pod& pod, const Account& account, View view) const {
  const bool counts_it = std::ranges::contains(ledger_.NodesOf(pod.uid), account.node.name);
  return WithPromises(counts_it ? ledger_.RoomWithout(pod.uid, account.node) : account.room, pod, account,
                      view);
}

Room Books::RoomOnceGone(const Pod& pod, const Account& account, View view,
                         const std::vector<std::string>& gone) const {
  Room room = EmptyRoom(account.node);
  for (const Pod* other : ledger_.PodsOn(account.node.name)) {
    const bool goes = other->is_ending || other->uid == pod.uid ||
                      (MayEvict(pod, *other) && std::ranges::contains(gone, other->uid));
    if (!goes) Occupy(room, *other, account.node);
  }
  return WithPromises(std::move(room), pod, account, view);
}

Room Books::WithPromises(Room room, const Pod& pod, const Account& account, View view) const {
  holds_.Charge(ledger_, account.node, pod.uid, view.holds, room);
  for (const Pod* owner : reservations_.Against(pod, account.node.name, ledger_, view.requeues))
    Occupy(room, *owner, account.node);
  return room;
}

void Books::BriefOnAllNodes(Judge& judge, const Pod& pod, View view) const {
  std::vector<std::string> nodes = ledger_.NodesOf(pod.uid);
  nodes.append_range(holds_.Nodes());
  nodes.append_range(reservations_.Nodes());
  for (const std::string& node : nodes) {
    if (const Account* account = ledger_.FindAccount(node))
      judge.Suppose(*account, RoomFor(pod, *account, view));
  }
}

std::optional<Pod> Books::PlaceIn(Room room, const Pod& pod, const Account& account, View view) const {
  Judge judge = JudgeOf(pod, view);
  judge.Suppose(account, std::move(room));
  auto fit = judge.Place(account);
  if (!fit) return std::nullopt;
  return PlacedOn(pod, account.node.name, std::move(fit->placement));
}

void Books::Hold(Judge& judge, const Question& question, std::size_t node, Time now) {
  const Account& account = *ledger_.FindAccount(question.nodes[node]);
  if (auto fit = judge.Place(account)) {
    reservations_.Drop(question.pod.uid, Reservation::Kind::kRequeue);
    holds_.Put(PlacedOn(question.pod, account.node.name, std::move(fit->placement)), question.revision, now);
  }
}

}  // namespace gpuslice::scheduler

#include "scheduler/books.h"

#include <numeric>

#include "dialect/pod.h"
#include "scheduler/scores.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

// How long a refused pod is remembered although the watch does not show it.
constexpr auto kPatienceForWatch = 30s;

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
  Judge judge = JudgeOf(pod);
  judge.TrustKubeScheduler();
  BriefOnAllNodes(judge, pod, Holds::Counted::kOfKnownPods);
  Refusals refusals;
  verdict.passed.reserve(question.nodes.size());
  ledger_.ForEachAccount(question.nodes, [&](std::size_t node, const Account* account) {
    if (const auto refusal = account != nullptr ? judge.WhyNot(*account) : kUnknownNode) {
      refusals.Add(node, *refusal);
    } else {
      verdict.passed.push_back(node);
    }
  });
  if (verdict.passed.size() == 1) Hold(judge, question, verdict.passed.front(), now);
  verdict.rejections = std::move(refusals).Summarize();
  refused_.erase(pod.uid);
  if (verdict.passed.empty()) {
    const Rejection* nearest = NearestOf(verdict.rejections);
    refused_[pod.uid] = {.since = now,
                         .nearest = nearest != nullptr ? nearest->refusal : kUnknownNode,
                         .least_use = judge.LeastUse(),
                         .contested = ContestedNodes(question, verdict)};
  }
  return verdict;
}

std::vector<int> Books::Prioritize(const Question& question, Time now) {
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  Judge judge = JudgeOf(question.pod);
  judge.TrustKubeScheduler();
  BriefOnAllNodes(judge, question.pod, Holds::Counted::kOfLikelyPods);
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
  const Account* account = ledger_.FindAccount(node);
  if (account == nullptr) return AsksForGpu(pod) ? std::unexpected(Describe(kUnknownNode)) : Result<Booked>();
  Judge judge = JudgeOf(pod);
  judge.TrustKubeScheduler();
  Brief(judge, pod, *account, Holds::Counted::kOfLikelyPods);
  // A hold is a guess and a bind is a fact, so another pod's hold gives way when nothing else is free.
  auto fit = judge.Place(*account).or_else([&](const Refusal&) {
    Brief(judge, pod, *account, Holds::Counted::kNone);
    return judge.Place(*account);
  });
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
  if (const auto refused = refused_.find(uid); refused != refused_.end() && was_told(refused->second.nearest))
    return Blame{.cause = report::CauseOf(refused->second.nearest), .was_told = true};
  Judge judge = JudgeOf(*pod);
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

std::vector<Pod> Books::TakePodsThatFitNow(Time now) {
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  std::set<std::string> improved = ledger_.TakeImprovedNodes();
  improved.merge(holds_.TakeFreedNodes());
  improved.merge(reservations_.TakeFreedNodes());

  std::vector<Pod> fitting;
  for (auto next = refused_.begin(); next != refused_.end();) {
    auto& [uid, refused] = *next;
    const Pod* pod = ledger_.FindPod(uid);
    bool forget = false;
    if (pod == nullptr) {
      refused.unchecked.insert(improved.begin(), improved.end());
      forget = now - refused.since > kPatienceForWatch;
    } else {
      const bool wake = pod->node.empty() && (FitsAny(*pod, improved) || FitsAny(*pod, refused.unchecked) ||
                                              QuotaNowAllows(*pod, refused));
      if (wake) fitting.push_back(*pod);
      refused.unchecked.clear();
      forget = wake || !pod->node.empty();
    }
    next = forget ? refused_.erase(next) : std::next(next);
  }
  return fitting;
}

void Books::NoteWhoWaitsAtStart() {
  const std::scoped_lock lock(mutex_);
  if (waiting_at_start_) return;
  std::set<std::string>& uids = waiting_at_start_.emplace();
  for (const Pod* pod : ledger_.Waiting()) {
    if (pod->holdup.kind != Holdup::Kind::kGated) uids.insert(pod->uid);
  }
}

std::vector<Pod> Books::PodsRefusedElsewhere() {
  const std::scoped_lock lock(mutex_);
  std::vector<Pod> pods;
  for (const Pod* pod : ledger_.Waiting()) {
    const bool may_be_parked = pod->holdup.kind == Holdup::Kind::kNoNode ||
                               (waiting_at_start_ && waiting_at_start_->contains(pod->uid));
    if (may_be_parked && !refused_.contains(pod->uid)) pods.push_back(*pod);
  }
  std::ranges::sort(pods, {}, &Pod::uid);
  return pods;
}

bool Books::QuotaNowAllows(const Pod& pod, const Refused& refused) const {
  if (refused.nearest.reason.cause != Refusal::Cause::kOverQuota) return false;
  const std::optional<Allowance> allowance = ledger_.AllowanceFor(pod);
  return !allowance || allowance->Exceeded(refused.least_use) == nullptr;
}

bool Books::FitsAny(const Pod& pod, const std::set<std::string>& nodes) const {
  if (nodes.empty()) return false;
  Judge judge = JudgeOf(pod);
  return std::ranges::any_of(nodes, [&](const std::string& node) {
    const Account* account = ledger_.FindAccount(node);
    if (account != nullptr) Brief(judge, pod, *account, Holds::Counted::kOfKnownPods);
    return account != nullptr && !judge.WhyNot(*account);
  });
}

void Books::CatchUp(Time now) {
  holds_.DropExpired(now);
  policy_->Learn(ledger_.TakeTurnover(), ledger_);
}

void Books::Brief(Judge& judge, const Pod& pod, const Account& account, Holds::Counted counted) const {
  const bool counts_it = std::ranges::contains(ledger_.NodesOf(pod.uid), account.node.name);
  Room room = counts_it ? ledger_.RoomWithout(pod.uid, account.node) : account.room;
  holds_.Charge(ledger_, account.node, pod.uid, counted, room);
  for (const Pod* owner : reservations_.Against(pod, account.node.name, ledger_))
    Occupy(room, *owner, account.node);
  judge.Suppose(account, std::move(room));
}

void Books::BriefOnAllNodes(Judge& judge, const Pod& pod, Holds::Counted counted) const {
  std::vector<std::string> nodes = ledger_.NodesOf(pod.uid);
  nodes.append_range(holds_.Nodes());
  nodes.append_range(reservations_.Nodes());
  for (const std::string& node : nodes) {
    if (const Account* account = ledger_.FindAccount(node)) Brief(judge, pod, *account, counted);
  }
}

void Books::Hold(Judge& judge, const Question& question, std::size_t node, Time now) {
  const Account& account = *ledger_.FindAccount(question.nodes[node]);
  if (auto fit = judge.Place(account)) {
    holds_.Put(PlacedOn(question.pod, account.node.name, std::move(fit->placement)), question.revision, now);
  }
}

}  // namespace gpuslice::scheduler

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
  Judge judge(pod, *policy_);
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
  refused_.erase(pod.uid);
  if (verdict.passed.empty()) refused_[pod.uid].since = now;
  verdict.rejections = std::move(refusals).Summarize();
  return verdict;
}

std::vector<int> Books::Prioritize(const Question& question, Time now) {
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  Judge judge(question.pod, *policy_);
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
  Judge judge(pod, *policy_);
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

std::vector<Pod> Books::TakePodsThatFitNow(Time now) {
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  std::set<std::string> improved = ledger_.TakeImprovedNodes();
  improved.merge(holds_.TakeFreedNodes());

  std::vector<Pod> fitting;
  for (auto next = refused_.begin(); next != refused_.end();) {
    auto& [uid, refused] = *next;
    const Pod* pod = ledger_.FindPod(uid);
    bool forget = false;
    if (pod == nullptr) {
      refused.unchecked.insert(improved.begin(), improved.end());
      forget = now - refused.since > kPatienceForWatch;
    } else {
      const bool wake = pod->node.empty() && (FitsAny(*pod, improved) || FitsAny(*pod, refused.unchecked));
      if (wake) fitting.push_back(*pod);
      refused.unchecked.clear();
      forget = wake || !pod->node.empty();
    }
    next = forget ? refused_.erase(next) : std::next(next);
  }
  return fitting;
}

bool Books::FitsAny(const Pod& pod, const std::set<std::string>& nodes) const {
  if (nodes.empty()) return false;
  Judge judge(pod, *policy_);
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
  judge.Suppose(account, std::move(room));
}

void Books::BriefOnAllNodes(Judge& judge, const Pod& pod, Holds::Counted counted) const {
  std::vector<std::string> nodes = ledger_.NodesOf(pod.uid);
  nodes.append_range(holds_.Nodes());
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

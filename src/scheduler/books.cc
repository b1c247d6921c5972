#include "scheduler/books.h"

#include <cmath>

#include "dialect/pod.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

// How long a refused pod is remembered although the watch does not show it.
constexpr auto kPatienceForWatch = 30s;

std::vector<Rejection> Summarize(const std::vector<std::pair<std::size_t, Refusal>>& refusals) {
  struct Shared {
    std::int64_t most = 0;
    std::string message;
  };
  std::map<Refusal::Reason, Shared> reasons;
  for (const auto& [node, refusal] : refusals) {
    std::int64_t& most = reasons[refusal.reason].most;
    most = std::max(most, refusal.most);
  }
  for (auto& [reason, shared] : reasons) shared.message = Describe({.reason = reason, .most = shared.most});
  std::vector<Rejection> rejections;
  rejections.reserve(refusals.size());
  for (const auto& [node, refusal] : refusals) {
    rejections.push_back({.node = node,
                          .message = reasons.at(refusal.reason).message,
                          .room_would_help = RoomWouldHelp(refusal)});
  }
  return rejections;
}

}  // namespace

void Books::WithLedger(const std::function<void(Ledger&)>& use) {
  const std::scoped_lock lock(mutex_);
  use(ledger_);
}

Verdict Books::Filter(const Pod& pod, std::span<const std::string> nodes, Time now) {
  Verdict verdict;
  if (!AsksForGpu(pod)) {
    for (std::size_t i = 0; i < nodes.size(); ++i) verdict.passed.push_back(i);
    return verdict;
  }
  std::vector<std::pair<std::size_t, Refusal>> refusals;
  {
    const std::scoped_lock lock(mutex_);
    holds_.DropExpired(now);
    holds_.Drop(pod.uid);
    Placement last_fit;
    SearchBudget budget;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (auto fit = Judge(pod, nodes[i], budget)) {
        verdict.passed.push_back(i);
        last_fit = std::move(fit->placement);
      } else {
        refusals.emplace_back(i, std::move(fit.error()));
      }
    }
    if (verdict.passed.size() == 1) {
      holds_.Put(PlacedOn(pod, nodes[verdict.passed[0]], std::move(last_fit)), now);
    }
    refused_.erase(pod.uid);
    if (verdict.passed.empty()) refused_[pod.uid].since = now;
  }
  verdict.rejected = Summarize(refusals);
  return verdict;
}

std::vector<int> Books::Prioritize(const Pod& pod, std::span<const std::string> nodes, Time now) {
  std::vector<int> scores(nodes.size());
  if (!AsksForGpu(pod)) return scores;
  const std::scoped_lock lock(mutex_);
  holds_.DropExpired(now);
  std::vector<std::pair<std::size_t, double>> costs;
  SearchBudget budget;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (const auto fit = Judge(pod, nodes[i], budget)) costs.emplace_back(i, fit->cost);
  }
  if (costs.empty()) return scores;

  const auto [best, worst] = std::ranges::minmax(costs, {}, [&](const auto& entry) {
    return std::pair(entry.second, std::string_view(nodes[entry.first]));
  });
  const double range = worst.second - best.second;
  for (const auto& [node, cost] : costs) {
    scores[node] = range > 0 ? 1 + static_cast<int>(std::lround(4 * (worst.second - cost) / range)) : 5;
  }
  scores[best.first] = 10;
  budget = {};
  if (auto fit = Judge(pod, nodes[best.first], budget)) {
    holds_.Put(PlacedOn(pod, nodes[best.first], std::move(fit->placement)), now);
  }
  return scores;
}

Result<Booked> Books::Book(const Pod& pod, const std::string& node, Time now) {
  if (!AsksForGpu(pod)) return Booked{};
  const std::scoped_lock lock(mutex_);
  holds_.DropExpired(now);
  holds_.Drop(pod.uid);
  // A hold is a guess and a bind is a fact, so another pod's hold gives way when nothing else is free.
  SearchBudget budget;
  auto fit = Judge(pod, node, budget).or_else([&](const Refusal&) {
    budget = {};
    return Judge(pod, node, budget, Holding::kIgnored);
  });
  if (!fit) return std::unexpected(Describe(fit.error()));
  if (fit->placement.cards.empty()) return Booked{};
  TextMap annotations = PlacementAnnotations(pod, fit->placement, *ledger_.FindNode(node), Stage::kBooked);
  return Booked{.id = ledger_.Book(PlacedOn(pod, node, std::move(fit->placement))),
                .annotations = std::move(annotations)};
}

std::vector<Pod> Books::TakePodsThatFitNow(Time now) {
  const std::scoped_lock lock(mutex_);
  holds_.DropExpired(now);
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
  SearchBudget budget;
  return std::ranges::any_of(nodes,
                             [&](const std::string& node) { return Judge(pod, node, budget).has_value(); });
}

std::expected<Fit, Refusal> Books::Judge(const Pod& pod, const std::string& node, SearchBudget& budget,
                                         Holding holding) const {
  const Node* known = ledger_.FindNode(node);
  if (known == nullptr) return std::unexpected(Refusal{.reason = {.cause = Refusal::Cause::kUnknownNode}});
  Loads booked = ledger_.BookedOn(*known, pod.uid);
  if (holding == Holding::kCounted) holds_.Charge(ledger_, *known, pod.uid, booked);
  return gpuslice::Judge(pod, *known, ledger_, booked, policy_, budget);
}

}  // namespace gpuslice::scheduler

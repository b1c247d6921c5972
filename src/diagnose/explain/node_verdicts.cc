#include "diagnose/explain/node_verdicts.h"

#include <format>

#include "api/compat/gpushare.h"
#include "api/resources.h"
#include "base/text.h"
#include "placement/fit/node_filter.h"

namespace gpuslice::diagnose {
namespace {

// Our own refusals have a step of 0, and kube-scheduler's lie between them.
using Rank = std::pair<Nearness, int>;
constexpr Rank kBarredAndFull{Nearness::kNoCards, 1};
constexpr Rank kNotSelected{Nearness::kNoCards, 2};  // The pod's owner chose that.
constexpr Rank kTainted{Nearness::kTooSmall, 1};
constexpr Rank kShortOfOthers{Nearness::kCrowded, 1};

// Of something that kube-scheduler counts.
struct Shortage {
  std::string resource;
  std::int64_t needs = 0;
  std::int64_t left = 0;
  bool is_lasting = false;  // The node would lack it even with no pods.
};

std::optional<Shortage> ShortageOn(const ClusterState& cluster, const NodeInfo& info,
                                   const PendingPod& pending) {
  const NodeFacts& facts = cluster.nodes.at(info.node.name);
  std::optional<Shortage> found;
  const auto check = [&](const std::string& resource, std::int64_t needs, std::int64_t has,
                         std::int64_t left) {
    if (needs <= std::max<std::int64_t>(left, 0) || (found && found->is_lasting)) return;
    found = {.resource = resource,
             .needs = needs,
             .left = std::max<std::int64_t>(left, 0),
             .is_lasting = needs > has};
  };
  const Host& host = pending.pod.request.host;
  check("cpu", host.millicores, info.occupancy.allocatable.millicores, info.occupancy.free.millicores);
  check("memory", host.memory.count(), info.occupancy.allocatable.memory.count(),
        info.occupancy.free.memory.count());
  if (const auto most = facts.traits.most_pods)
    check("pods", 1, *most, *most - std::ssize(cluster.ledger.PodsOn(info.node.name)));
  const auto taken = cluster.extended_taken.find(info.node.name);
  for (const auto& [resource, needs] : pending.extended) {
    if (IsAmount(resource) || info.node.offered.contains(resource)) continue;  // NodeFilter checks these.
    const std::int64_t has = CountOf(facts.allocatable, resource);
    check(resource, needs, has,
          has - (taken != cluster.extended_taken.end() ? CountOf(taken->second, resource) : 0));
  }
  return found;
}

report::Cause CauseOfShortage(const Shortage& shortage) {
  if (shortage.resource == gpushare::kCount) {
    return {
        .reason = "WholeCardCount",
        .advice = {.cause = std::format("asks for {} of {}, which kube-scheduler counts as whole cards, and "
                                        "the most left on one node is {}",
                                        shortage.needs, gpushare::kCount, shortage.left),
                   .remedy = std::format("remove {} from its resources.limits, since {} alone shares a card",
                                         gpushare::kCount, gpushare::kMemory)}};
  }
  const auto amount = [&](std::int64_t count) {
    if (shortage.resource == "memory") return ToString(Bytes(count));
    return shortage.resource == "cpu" ? std::format("{}", static_cast<double>(count) / 1000)
                                      : std::to_string(count);
  };
  return {
      .reason = "OtherResource",
      .advice = {
          .cause = std::format("needs {} of its node's own {}, but the most free on one node is {}",
                               amount(shortage.needs), shortage.resource, amount(shortage.left)),
          .remedy =
              "ask for less in resources.requests, or wait for a pod to end; gpuslice has no part in this"}};
}

report::Cause CauseOfTaint(const NodeTraits::Taint& taint) {
  if (taint.key == kCordonTaint) {
    return {.reason = "NodeCordoned",
            .advice = {.cause = "the node is cordoned",
                       .remedy = "ask an operator to run kubectl uncordon on it"}};
  }
  return {.reason = "Taint",
          .advice = {.cause = std::format("the pod does not tolerate the taint {}{}:{}", taint.key,
                                          taint.value.empty() ? "" : "=" + taint.value, taint.effect),
                     .remedy = "add a toleration for it to the pod's spec; gpuslice has no part in this"}};
}

report::Cause CauseOfSelection() {
  return {.reason = "NodeSelector",
          .advice = {.cause = "the pod's nodeSelector, nodeName or node affinity leaves the node out",
                     .remedy = "compare them with kubectl get nodes --show-labels"}};
}

// An agent that is down, or a spelling that is off, is not the cause where the cards could never do.
Refusal WhyNever(const Pod& pod, const NodeInfo& info, Refusal refusal) {
  if (NearnessOf(refusal) != Nearness::kNotServed) return refusal;
  SearchBudget budget;
  const auto fit = Place(pod.request, info.node, Loads(info.node.cards.size()), TightestFit(), budget);
  return !fit && NearnessOf(fit.error()) < Nearness::kNotServed ? fit.error() : refusal;
}

std::string WhatIsOnOffer(const Rejection& rejection, const std::vector<const NodeInfo*>& infos,
                          const Pod& pod) {
  std::vector<std::string> named;
  for (const Selector& selector : pod.request.selectors) named.append_range(selector.values);
  std::set<std::string> models;
  for (const std::size_t node : rejection.nodes) {
    for (const Card& card : infos[node]->node.cards) models.insert(report::ModelOf(card));
  }
  return std::format(" (the pod names {}, and the cards are {})", FirstFew(named, 4),
                     FirstFew({models.begin(), models.end()}, 4));
}

// Adds what only all the nodes together show. Memory is never pooled, which surprises those who see enough
// free.
report::Cause CauseAmong(const Rejection& rejection, const std::vector<const NodeInfo*>& infos,
                         const Pod& pod) {
  report::Cause cause = report::CauseOf(rejection.refusal);
  const Refusal::Reason& reason = rejection.refusal.reason;
  if (reason.cause == Refusal::Cause::kNoCardSelected)
    cause.advice.cause += WhatIsOnOffer(rejection, infos, pod);
  if (reason.cause != Refusal::Cause::kMemoryTaken || !reason.memory) return cause;
  Bytes free;
  for (const std::size_t node : rejection.nodes) {
    const NodeInfo& info = *infos[node];
    for (std::size_t i = 0; i < info.node.cards.size(); ++i) {
      const Card& card = info.node.cards[i];
      if (TakesPods(card) && Allow(pod.request.selectors, card))
        free += card.size - info.occupancy.booked[i].memory;
    }
  }
  if (free >= *reason.memory * static_cast<std::int64_t>(reason.cards)) {
    cause.reason = "MemoryScattered";
    cause.advice.cause += std::format(" ({} are free in all, but cards are never pooled)", ToString(free));
  }
  return cause;
}

class Tally {
 public:
  void Add(Rank rank, const report::Cause& cause, const std::string& node) {
    Ranked& ranked = groups_.try_emplace(cause.advice.cause, Ranked{.rank = rank, .group = {.cause = cause}})
                         .first->second;
    ranked.rank = std::max(ranked.rank, rank);
    ranked.group.nodes.push_back(node);
  }

  void Add(const Shortage& shortage, const std::string& node) {
    auto& [best, nodes] =
        shortages_.try_emplace(shortage.resource, shortage, std::vector<std::string>()).first->second;
    best.left = std::max(best.left, shortage.left);
    nodes.push_back(node);
  }

  std::vector<NodeGroup> Groups() && {
    for (const auto& [resource, shared] : shortages_) {
      const report::Cause cause = CauseOfShortage(shared.first);
      for (const std::string& node : shared.second) Add(kShortOfOthers, cause, node);
    }
    std::vector<Ranked*> ranked;
    ranked.reserve(groups_.size());
    for (auto& [text, entry] : groups_) ranked.push_back(&entry);
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const Ranked* it) { return std::pair(it->rank, it->group.nodes.size()); });
    std::vector<NodeGroup> groups;
    groups.reserve(ranked.size());
    for (Ranked* entry : ranked) groups.push_back(std::move(entry->group));
    return groups;
  }

 private:
  struct Ranked {
    Rank rank;
    NodeGroup group;
  };

  std::map<std::string, Ranked> groups_;
  std::map<std::string, std::pair<Shortage, std::vector<std::string>>> shortages_;
};

// Adds the node if the pod may not go there, whatever its cards have free.
bool AddIfBarred(const Json& rules, const NodeTraits& node, bool cards_would_do, Tally& tally) {
  if (!Selects(rules, node)) {
    tally.Add(cards_would_do ? kNotSelected : kBarredAndFull, CauseOfSelection(), node.name);
    return true;
  }
  const NodeTraits::Taint* taint = UntoleratedTaint(rules, node);
  if (taint != nullptr)
    tally.Add(cards_would_do ? kTainted : kBarredAndFull, CauseOfTaint(*taint), node.name);
  return taint != nullptr;
}

const NodeInfo* CheapestFor(const ClusterState& cluster, const PendingPod& pending,
                            const std::vector<const NodeInfo*>& infos, NodeFilter& filter) {
  const NodeInfo* best = nullptr;
  double least = 0;
  for (const NodeInfo* info : infos) {
    const std::optional<double> cost = filter.Cost(*info);
    if (!cost || (best != nullptr && *cost >= least) || ShortageOn(cluster, *info, pending)) continue;
    best = info;
    least = *cost;
  }
  return best;
}

}  // namespace

NodeVerdicts FilterNodes(const ClusterState& cluster, const PendingPod& pending) {
  const std::vector<const NodeInfo*> infos = cluster.ledger.NodeInfos();
  NodeFilter filter(pending.pod, TightestFit(), cluster.ledger.AllowanceFor(pending.pod));
  NodeVerdicts verdicts;
  Tally tally;
  Refusals refusals;
  for (std::size_t i = 0; i < infos.size(); ++i) {
    const NodeInfo& info = *infos[i];
    const std::string& name = info.node.name;
    const std::optional<Refusal> refusal = filter.WhyNot(info);
    const bool has_no_cards = refusal && NearnessOf(*refusal) == Nearness::kNoCards;
    if (!has_no_cards && AddIfBarred(pending.rules, cluster.nodes.at(name).traits, !refusal, tally)) continue;
    const std::optional<Shortage> shortage = ShortageOn(cluster, info, pending);
    if (shortage && (!refusal || (shortage->is_lasting && RoomWouldHelp(*refusal)))) {
      tally.Add(*shortage, name);
    } else if (refusal) {
      refusals.Add(i, WhyNever(pending.pod, info, *refusal));
    } else {
      verdicts.fitting.push_back(name);
    }
  }
  for (const Rejection& rejection : std::move(refusals).Summarize()) {
    const report::Cause cause = CauseAmong(rejection, infos, pending.pod);
    for (const std::size_t node : rejection.nodes)
      tally.Add({NearnessOf(rejection.refusal), 0}, cause, infos[node]->node.name);
  }
  verdicts.refusing = std::move(tally).Groups();
  return verdicts;
}

std::int64_t BookCopies(ClusterState& cluster, const PendingPod& pending, std::int64_t copies) {
  std::vector<const NodeInfo*> infos = cluster.ledger.NodeInfos();
  std::erase_if(infos, [&](const NodeInfo* info) {
    return !MayRunOn(pending.rules, cluster.nodes.at(info->node.name).traits);
  });
  for (std::int64_t copy = 0; copy < copies; ++copy) {
    NodeFilter filter(pending.pod, TightestFit(), cluster.ledger.AllowanceFor(pending.pod));
    const NodeInfo* best = CheapestFor(cluster, pending, infos, filter);
    if (best == nullptr) return copy;
    auto fit = filter.Place(*best);
    if (!fit) return copy;
    for (const auto& [resource, amount] : pending.extended)
      cluster.extended_taken[best->node.name][resource] += amount;
    cluster.ledger.Book(PlacedOn(pending.pod, best->node.name, std::move(fit->placement)));
  }
  return copies;
}

}  // namespace gpuslice::diagnose

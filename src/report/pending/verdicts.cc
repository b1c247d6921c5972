#include "report/pending/verdicts.h"

#include <fmt/format.h>

#include <bit>

#include "base/text.h"
#include "report/card_names.h"
#include "report/pending/remedies.h"
#include "report/pending/rollout.h"
#include "report/pending/scheduler_message.h"

namespace gpuslice::report {
namespace {

using NodeList = std::vector<const NodeInfo*>;

// Our own refusals have a step of 0, and kube-scheduler's lie between them.
using Rank = std::pair<Nearness, int>;
constexpr Rank kBarredAndFull{Nearness::kNoCards, 1};
constexpr Rank kNotSelected{Nearness::kNoCards, 2};  // The pod's owner chose that.
constexpr Rank kTainted{Nearness::kTooSmall, 1};
constexpr Rank kPastWholeQuota{Nearness::kUnhealthy, 1};  // On a node with smaller cards, waiting may help.
constexpr Rank kShortOfOthers{Nearness::kCrowded, 1};
constexpr Rank kAsksForUnoffered{Nearness::kOverQuota, 1};

Rank RankOf(const Refusal& refusal) {
  if (refusal.reason.cause == Refusal::Cause::kOverQuota && refusal.most == 0) return kPastWholeQuota;
  if (refusal.reason.cause == Refusal::Cause::kNoMig && refusal.most > 0) return {Nearness::kTooSmall, 0};
  return {NearnessOf(refusal), 0};
}

Rank RankOf(const Barrier& barrier, bool cards_would_do) {
  if (!cards_would_do) return kBarredAndFull;
  return barrier.reason == Reason::kTaint || barrier.reason == Reason::kNodeCordoned ? kTainted
                                                                                     : kNotSelected;
}

// An agent that is down, or a spelling that is off, is not the cause where the cards could never do.
Refusal WhyNever(const Pod& pod, const NodeInfo& info, Refusal refusal) {
  if (NearnessOf(refusal) != Nearness::kNotServed) return refusal;
  SearchBudget budget;
  const auto fit = Place(pod.request, info.node, Loads(info.node.cards.size()), TightestFit(), budget);
  return !fit && NearnessOf(fit.error()) < Nearness::kNotServed ? fit.error() : refusal;
}

std::string WhatIsOnOffer(const NodeList& nodes, const Pod& pod) {
  std::vector<std::string> named;
  for (const Selector& selector : pod.request.selectors) named.append_range(selector.values);
  std::set<std::string> models;
  for (const NodeInfo* info : nodes) {
    for (const Card& card : info->node_class->cards) models.insert(ModelOf(card));
  }
  return fmt::format(" (the pod names {}, and the cards are {})", FirstFew(named, 4),
                     FirstFew({models.begin(), models.end()}, 4));
}

Bytes FreeInAll(const NodeList& nodes, const Pod& pod) {
  Bytes free;
  for (const NodeInfo* info : nodes) {
    // A node class has no UUIDs, but the cards of thousands of nodes are slow to fetch.
    const std::vector<Card>& cards =
        pod.request.selectors.empty() ? info->node_class->cards : info->node.cards;
    for (std::size_t i = 0; i < cards.size(); ++i) {
      if (TakesPods(cards[i]) && cards[i].mig.kind != Mig::Kind::kOnDemand &&
          Allow(pod.request.selectors, cards[i]))
        free += cards[i].size - info->occupancy.booked[i].memory;
    }
  }
  return free;
}

// The instances on the emptiest on-demand card. It names no pod, because the text goes to the pod's owner.
std::string WhatBlocksInstance(const NodeList& nodes) {
  std::optional<std::tuple<int, std::string_view, std::size_t, const NodeInfo*>> emptiest;
  for (const NodeInfo* info : nodes) {
    for (std::size_t card = 0; card < info->occupancy.booked.size(); ++card) {
      const Card& it = info->node_class->cards[card];
      if (it.mig.kind != Mig::Kind::kOnDemand || !TakesPods(it)) continue;
      const auto key = std::tuple(std::popcount(info->occupancy.booked[card].slices),
                                  std::string_view(info->node.name), card, info);
      emptiest = std::min(emptiest.value_or(key), key);
    }
  }
  if (!emptiest) return "";
  const auto& [taken, name, position, info] = *emptiest;
  const Card& card = info->node.cards[position];
  std::map<int, std::string> by_start;
  for (const Allocation& allocation : info->allocations) {
    const Placement placement = BelievedPlacement(allocation.owner.pod(), info->node);
    for (const std::string& id : placement.cards | std::views::values | std::views::join) {
      if (const auto instance = ParseInstanceId(id); instance && instance->card == card.id)
        by_start[instance->start] = fmt::format("{} at slice {}", instance->profile, instance->start);
    }
  }
  std::vector<std::string> blocking(std::from_range, std::views::values(by_start));
  if (card.mig.foreign_slices != 0) blocking.emplace_back("instances that are no pod's");
  if (blocking.empty()) return "";
  const MigProfile* largest = LargestFreeProfile(card.mig, info->occupancy.booked[position].slices);
  return fmt::format(" (card {} of {} has {}, which leaves room for {})", card.index, name,
                     Join(blocking, ", "), largest != nullptr ? largest->name + " at most" : "nothing");
}

// Adds what only all the nodes together show. Memory is never pooled, which surprises those who see enough
// free.
Cause CauseAmong(const Refusal& refusal, const NodeList& nodes, const Pod& pod) {
  Cause cause = CauseOf(refusal);
  const Refusal::Reason& reason = refusal.reason;
  if (reason.cause == Refusal::Cause::kNoCardSelected) cause.advice.cause += WhatIsOnOffer(nodes, pod);
  if (reason.cause == Refusal::Cause::kMigTaken) cause.advice.cause += WhatBlocksInstance(nodes);
  if (reason.cause != Refusal::Cause::kMemoryTaken || !reason.memory) return cause;
  if (const Bytes free = FreeInAll(nodes, pod);
      free >= *reason.memory * static_cast<std::int64_t>(reason.cards)) {
    cause.reason = Reason::kMemoryScattered;
    cause.advice.cause +=
        fmt::format(" ({} are free in all, but cards are never pooled)", SizeAsIn(refusal, free));
  }
  return cause;
}

// By name, so that every instance of the scheduler says the same, and their events are one.
std::string FirstNames(NodeList nodes) {
  constexpr std::size_t kShown = 3;
  const std::size_t shown = std::min(nodes.size(), kShown);
  std::ranges::partial_sort(nodes, nodes.begin() + static_cast<std::ptrdiff_t>(shown), {},
                            [](const NodeInfo* info) { return std::string_view(info->node.name); });
  std::vector<std::string> names(nodes.size());
  for (std::size_t i = 0; i < shown; ++i) names[i] = nodes[i]->node.name;
  return FirstFew(names, kShown);
}

// The cause of the nodes that come nearest to taking a pod, as the reason why it has none.
Cause AsOverallCause(const std::vector<RefusingNodes>& refusing) {
  if (refusing.empty() || refusing.front().cause.reason == Reason::kNoAgent) {
    return Because(
        Reason::kNoAgent, "no node has shared GPUs, because gpuslice-agent runs on none",
        "start it on each GPU node; with the chart, run kubectl label node NODE gpuslice.io/enabled=true");
  }
  Cause cause = refusing.front().cause;
  if (cause.context != Cause::Context::kNode) return cause;
  return Because(cause.reason,
                 fmt::format("on {}, {}", FirstNames(refusing.front().nodes), cause.advice.cause),
                 cause.advice.remedy);
}

// Sorts nodes by their answers to one pod.
class Tally {
 public:
  Tally(const Snapshot& cluster, const Pod& pod, const std::optional<Allowance>& allowance)
      : cluster_(cluster), pod_(pod), allowance_(allowance) {}

  void Add(const NodeInfo& info, const std::optional<Refusal>& refusal, const Obstacles& obstacles) {
    const auto& [barrier, shortage] = obstacles;
    const bool has_no_cards = refusal && NearnessOf(*refusal) == Nearness::kNoCards;
    const bool is_unoffered = shortage && !shortage->is_offered;
    if (barrier && !has_no_cards && !is_unoffered) {
      auto& [rank, nodes] = barred_[*barrier];
      rank = std::max(rank, RankOf(*barrier, !refusal));
      nodes.push_back(&info);
      if (barrier->reason == Reason::kNodeCordoned && !refusal && !shortage)
        cordoned_with_room_.push_back(&info);
    } else if (shortage && (is_unoffered || !refusal || (shortage->is_lasting && RoomWouldHelp(*refusal)))) {
      AddShort(info, *shortage);
    } else if (refusal) {
      refusals_.Add(refused_.size(), WhyNever(pod_, info, *refusal));
      refused_.push_back(&info);
      if (NearnessOf(*refusal) >= Nearness::kCrowded) full_.push_back(&info);
      if (NearnessOf(*refusal) >= Nearness::kUnhealthy && !shortage) short_of_cards_.push_back(&info);
    } else {
      fitting_.push_back(&info);
    }
  }

  Verdicts Finish() && {
    Verdicts verdicts{.refusing = Groups(), .fitting = std::move(fitting_)};
    if (!pod_.request.flaw.empty()) {
      verdicts.overall = CauseOf(RefusalOf(Refusal::Cause::kFlawedRequest, pod_.request.flaw));
    } else if (verdicts.fitting.empty()) {
      verdicts.overall = AsOverallCause(verdicts.refusing);
      if (!verdicts.refusing.empty()) ImproveRemedy(verdicts);
    }
    return verdicts;
  }

 private:
  void AddShort(const NodeInfo& info, const Shortage& shortage) {
    auto& [best, nodes] = shortages_.try_emplace(shortage.resource, shortage, NodeList()).first->second;
    best.left = std::max(best.left, shortage.left);
    best.is_lasting = best.is_lasting && shortage.is_lasting;
    nodes.push_back(&info);
    if (!shortage.is_lasting) full_.push_back(&info);
  }

  std::vector<RefusingNodes> Groups() {
    std::vector<std::pair<Rank, RefusingNodes>> ranked;
    for (Rejection& rejection : std::move(refusals_).Summarize()) {
      NodeList nodes;
      nodes.reserve(rejection.nodes.size());
      for (const std::size_t node : rejection.nodes) nodes.push_back(refused_[node]);
      Cause cause = CauseAmong(rejection.refusal, nodes, pod_);
      ranked.emplace_back(
          RankOf(rejection.refusal),
          RefusingNodes{.cause = std::move(cause), .nodes = std::move(nodes), .refusal = rejection.refusal});
    }
    ranked.reserve(ranked.size() + barred_.size() + shortages_.size());
    for (auto& [barrier, shared] : barred_) {
      ranked.emplace_back(shared.first,
                          RefusingNodes{.cause = CauseOf(barrier), .nodes = std::move(shared.second)});
    }
    for (auto& [resource, shared] : shortages_) {
      ranked.emplace_back(shared.first.is_offered ? kShortOfOthers : kAsksForUnoffered,
                          RefusingNodes{.cause = CauseOf(shared.first), .nodes = std::move(shared.second)});
    }
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const auto& it) { return std::pair(it.first, it.second.nodes.size()); });
    // Refusals that differ only in what their sentence leaves out are one group.
    std::vector<RefusingNodes> groups;
    for (auto& [rank, group] : ranked) {
      const auto same = std::ranges::find(groups, group.cause.advice,
                                          [](const RefusingNodes& it) { return it.cause.advice; });
      if (same != groups.end()) {
        same->nodes.append_range(group.nodes);
      } else {
        groups.push_back(std::move(group));
      }
    }
    return groups;
  }

  // A node's refusal advises from that node alone, and as if any pod might end.
  void ImproveRemedy(Verdicts& verdicts) const {
    RefusingNodes& nearest = verdicts.refusing.front();
    Advice& advice = verdicts.overall.advice;
    if (nearest.cause.reason == Reason::kNodeCordoned) {
      advice.remedy =
          AdviceOnCordonedNodes(cordoned_with_room_.empty() ? nearest.nodes : cordoned_with_room_).remedy;
      nearest.cause.advice.remedy = advice.remedy;
      return;
    }
    const bool is_crowded =
        nearest.refusal && RoomWouldHelp(*nearest.refusal) && IsLackOfRoom(nearest.cause.reason);
    const std::optional<Advice> instead = AdviceOnRollout(cluster_, pod_, full_).or_else([&] {
      return is_crowded ? AdviceIfWaitingIsInVain(pod_, full_) : std::nullopt;
    });
    const std::optional<Advice> besides = AdviceOnClosedCards(pod_, allowance_, short_of_cards_).or_else([&] {
      return cordoned_with_room_.empty() ? std::nullopt
                                         : std::optional(AdviceOnCordonedNodes(cordoned_with_room_));
    });
    if (instead && !besides) advice.cause += ", and " + instead->cause;
    if (instead) advice.remedy = instead->remedy;
    if (besides) {
      advice.cause += ", and " + besides->cause;
      advice.remedy = besides->remedy +
                      (nearest.cause.reason == Reason::kCardsUnhealthy ? "" : ", or else " + advice.remedy);
    }
    verdicts.has_better_remedy = instead || besides;
    if (verdicts.has_better_remedy) nearest.cause.advice.remedy = advice.remedy;
  }

  const Snapshot& cluster_;
  const Pod& pod_;
  const std::optional<Allowance>& allowance_;
  Refusals refusals_;
  NodeList refused_;  // By their positions in `refusals_`.
  std::map<Barrier, std::pair<Rank, NodeList>> barred_;
  std::map<std::string, std::pair<Shortage, NodeList>> shortages_;
  NodeList fitting_;
  NodeList full_;            // It could go there if other pods ended,
  NodeList short_of_cards_;  // or if the node had more open cards.
  NodeList cordoned_with_room_;
};

}  // namespace

Verdicts JudgeNodes(const Snapshot& cluster, const Pod& pod, NodeFilter& filter, ObstaclesOn obstacles_on) {
  Tally tally(cluster, pod, filter.allowance());
  cluster.ForEachNodeInfo([&](const NodeInfo& info) {
    const std::optional<Refusal> refusal = filter.WhyNot(info);
    tally.Add(info, refusal, obstacles_on(info, !refusal));
  });
  return std::move(tally).Finish();
}

std::optional<Cause> WhyNotScheduled(const Pod& pod) {
  if (!pod.request.flaw.empty()) return CauseOf(RefusalOf(Refusal::Cause::kFlawedRequest, pod.request.flaw));
  if (pod.condition.kind == SchedulingCondition::Kind::kNoNode) return std::nullopt;
  return CauseOf(pod.condition);
}

std::string WhoHasRoom(std::size_t fitting_nodes, const std::string& one_of_them) {
  return (fitting_nodes == 1 ? one_of_them + " has" : Counted(fitting_nodes, "node") + " have") +
         " room for it now";
}

Cause WhyFittingNodesWerePassed(const Pod& pod, std::size_t fitting_nodes, const std::string& one_of_them) {
  const std::string room = WhoHasRoom(fitting_nodes, one_of_them);
  const std::string said = Gist(pod.condition.message);
  if (NamesOtherRule(pod.condition.message)) {
    return Because(Reason::kOtherRule, fmt::format("{}, but its scheduler says: {}", room, said),
                   "mend that rule in the pod's spec; gpuslice has no part in this");
  }
  return Because(
      Reason::kFitsNow, fmt::format("{}, though at its last try its scheduler said: {}", room, said),
      "it should start at the next try, within five minutes; if it does not, run kubectl gpuslice doctor");
}

}  // namespace gpuslice::report

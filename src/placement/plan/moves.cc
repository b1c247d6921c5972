#include "placement/plan/moves.h"

#include <ranges>

#include "placement/plan/movers.h"

namespace gpuslice {
namespace {

// The nodes that lack the least come first, so a sample of them has the cheapest moves or nearly.
constexpr std::size_t kMostNodesWithMovers = 96;
constexpr int kMostPodsOffered = 800;
constexpr int kMostRelocationsTried = 128;
constexpr double kRoundingOfCosts = 1;

// The memory that must be freed on the node's best cards, as a rough order of the nodes.
Bytes LackOn(const NodeInfo& info, const ContainerRequest& container) {
  absl::InlinedVector<Bytes, 8> lacks;
  for (const auto& [card, load] : std::views::zip(info.node_class->cards, info.occupancy.booked))
    lacks.push_back(load.memory + Resolve(container.memory, card.size, info.node_class->units) - card.size);
  std::ranges::sort(lacks);
  return std::ranges::fold_left(lacks | std::views::take(container.cards), Bytes(), std::plus());
}

Snapshot WithReserved(const GangInput& input) {
  Snapshot cluster = input.cluster.Fork();
  for (const Owner& owner : input.reserved) cluster.Add(owner, Allocation::State::kReserved);
  return cluster;
}

class MovePlanner {
 public:
  MovePlanner(const GangInput& input, const MoveRules& rules)
      : input_(input),
        rules_(rules),
        cluster_(WithReserved(input)),
        least_(LeastImportantOf(input)),
        finder_(cluster_, rules.policy, rules.may_run_on, rules.nodes.value_or(cluster_.NodeNumbers())) {
    QuotaUse needs;
    for (const GangMember& member : input.members | std::views::take(input.needed))
      needs += cluster_.LeastUseOf(member.owner.pod().request);
    standing_ = StandingOf(cluster_.AllowanceOf(least_), needs);
  }

  MovePlan Plan() && {
    const GangMember* failed = nullptr;
    for (const GangMember* member :
         standing_.is_over_quota ? std::vector<const GangMember*>() : LargestFirst(input_)) {
      if (plan_.steps.size() == input_.needed) break;
      if ((failed == nullptr || !AreAlike(*failed, *member)) && !Start(*member)) failed = member;
    }
    if (plan_.steps.size() < input_.needed) return {.staying = std::move(plan_.staying)};
    if (moves_ == 0) return {.needs_no_move = true};
    plan_.staying.clear();
    return std::move(plan_);
  }

 private:
  struct Candidate {
    std::size_t node = 0;
    std::vector<Allocation> movers;
    MoveCost cost;
    std::vector<Owner> stuck;  // Those that found no room beside the others.
  };

  struct Trial {
    MovePlan::Step step;
    std::vector<Owner> leaving;
    double cost = 0;  // The policy's.
  };

  // Among the candidates with the fewest and least important movers that all find room, the policy chooses.
  bool Start(const GangMember& member) {
    const Pod& pod = member.owner.pod();
    std::vector<Candidate> candidates = CandidatesFor(member);
    std::optional<std::pair<double, Candidate>> best;
    const auto level = [](const Candidate& it) { return std::pair(it.cost.pods, it.cost.highest_priority); };
    for (int tries = 0; tries < kMostRelocationsTried && !candidates.empty(); ++tries) {
      const auto cheapest = std::ranges::min_element(candidates, {}, &Candidate::cost);
      if (best && level(*cheapest) > level(best->second)) break;
      Candidate candidate = std::move(*cheapest);
      candidates.erase(cheapest);
      const Snapshot::Checkpoint start = cluster_.SetCheckpoint();
      const std::expected<Trial, std::optional<Owner>> trial = Make(pod, candidate);
      cluster_.RollBack(start);
      if (trial) {
        if (!best || trial->cost < best->first - kRoundingOfCosts)
          best.emplace(trial->cost, std::move(candidate));
      } else if (const std::optional<Owner>& stuck = trial.error()) {
        candidate.stuck.push_back(*stuck);
        NodeFilter filter(pod, TightestFit());
        if (auto other =
                CandidateOn(*cluster_.NodeInfoNumbered(candidate.node), pod, filter, candidate.stuck))
          candidates.push_back(std::move(*other));
      }
    }
    if (best) Keep(Make(pod, best->second).value());
    return best.has_value();
  }

  void Keep(Trial trial) {
    for (const Move& move : trial.step.moves) ++taken_[rules_.protection_of(move.from.pod())];
    moves_ += trial.step.moves.size();
    plan_.leaving.append_range(trial.leaving);
    plan_.steps.push_back(std::move(trial.step));
  }

  std::vector<Candidate> CandidatesFor(const GangMember& member) {
    const Pod& pod = member.owner.pod();
    NodeFilter filter(pod, TightestFit());
    std::vector<std::tuple<bool, Bytes, std::size_t>> by_lack;
    absl::flat_hash_map<const Node*, bool> could_hold;
    for (const std::size_t number : member.nodes) {
      const NodeInfo* info = cluster_.NodeInfoNumbered(number);
      if (info == nullptr || !Covers(info->occupancy.allocatable, pod.request.host)) continue;
      const Node& node_class = *info->node_class;
      const auto [known, is_new] = could_hold.try_emplace(&node_class);
      if (is_new) known->second = MayFit(pod.request, node_class, Loads(node_class.cards.size()));
      if (!known->second || node_class.cards.empty()) continue;
      const Bytes lack = LackOn(*info, pod.request.containers.front());
      const bool may_need_none =
          info->has_ending_pods || (lack == Bytes() && Covers(info->occupancy.free, pod.request.host));
      by_lack.emplace_back(!may_need_none, lack, number);
    }
    std::ranges::sort(by_lack);
    offered_ = 0;
    std::vector<Candidate> candidates;
    for (const auto& [needs_some, lack, number] : by_lack) {
      if (needs_some && (candidates.size() >= kMostNodesWithMovers || offered_ >= kMostPodsOffered)) break;
      std::optional<Candidate> candidate = CandidateOn(*cluster_.NodeInfoNumbered(number), pod, filter, {});
      if (candidate) candidates.push_back(std::move(*candidate));
      if (!needs_some && !candidates.empty() && candidates.back().movers.empty()) break;
    }
    return candidates;
  }

  std::optional<Candidate> CandidateOn(const NodeInfo& info, const Pod& pod, NodeFilter& filter,
                                       const std::vector<Owner>& stuck) {
    Movers movable;
    for (const Allocation& allocation : info.allocations) {
      const Pod& other = allocation.owner.pod();
      if (allocation.slices.empty() || other.is_ending || allocation.state < Allocation::State::kBound ||
          std::ranges::contains(stuck, allocation.owner) ||
          (rules_.only && !std::ranges::contains(*rules_.only, other.uid)))
        continue;
      const Restraint restraint = WhyItStays(allocation, info);
      if (restraint == Restraint::kNone) movable.push_back(&allocation);
      if (restraint != Restraint::kNone && stuck.empty() && plan_.steps.empty()) ++plan_.staying[restraint];
    }
    const std::optional<Movers> movers = ChooseMovers(
        info, pod, filter, std::move(movable), [&](const Movers& all) { return AreWithinBudgets(all); });
    if (!movers || movers->size() > std::min(kMostMoves, rules_.most_moves - moves_)) return std::nullopt;
    Candidate candidate{.node = info.number, .cost = CostOf(*movers), .stuck = stuck};
    for (const Allocation* mover : *movers) candidate.movers.push_back(*mover);
    return candidate;
  }

  Restraint WhyItStays(const Allocation& allocation, const NodeInfo& info) {
    const Pod& other = allocation.owner.pod();
    if (const Restraint restraint = RestraintOn(allocation, info.node); restraint != Restraint::kNone)
      return restraint;
    // A pod that would borrow is less important than any pod of another namespace.
    if (other.priority > least_.priority || (other.priority == least_.priority && !rules_.moves_equals) ||
        (standing_.borrowed_ratio > 0 && other.ns != least_.ns))
      return Restraint::kMoreImportant;
    if (other.moved_at > 0 && other.moved_at > rules_.now - kRestAfterMove) return Restraint::kJustMoved;
    ++offered_;
    if (!finder_.HasRoomFor(allocation, info)) return Restraint::kNoRoom;
    return AreWithinBudgets({&allocation}) ? Restraint::kNone : Restraint::kBudget;
  }

  bool AreWithinBudgets(const Movers& movers) {
    absl::InlinedVector<const Protection*, 8> all;
    for (const Allocation* mover : movers) all.push_back(rules_.protection_of(mover->owner.pod()));
    return std::ranges::all_of(all, [&](const Protection* it) {
      return it == nullptr || std::ranges::count(all, it) + taken_[it] <= it->evictions_allowed;
    });
  }

  // The policy's cost of the allocation, as if it had been the last to come to its node.
  [[nodiscard]] double CostOfBeing(const Owner& owner) const {
    const NodeInfo& info = *cluster_.FindNodeInfo(owner.pod().node);
    const auto is_it = [&](const Allocation& it) { return it.owner.uid() == owner.uid(); };
    const std::unique_ptr<Scorer> scorer = rules_.policy.For(owner.pod().request, *info.node_class);
    if (!scorer->HasAdditiveCosts()) return 0;
    return scorer->NodeCost(OccupancyWithout(info, is_it), ChargeOf(owner.pod(), info.node));
  }

  // On the snapshot. The error is a mover that finds no room, if that is the trouble.
  std::expected<Trial, std::optional<Owner>> Make(const Pod& pod, const Candidate& candidate) {
    const NodeInfo& was = *cluster_.NodeInfoNumbered(candidate.node);
    const std::string node = was.node.name;
    const Occupancy before = was.occupancy;
    Trial trial;
    for (const Allocation& it : was.allocations) {
      if (it.owner.pod().is_ending && it.state >= Allocation::State::kBound)
        trial.leaving.push_back(it.owner);
    }
    cluster_.Remove(node,
                    [&](const Allocation& it) { return std::ranges::contains(trial.leaving, it.owner); });
    for (const Allocation& mover : candidate.movers) {
      trial.cost -= CostOfBeing(mover.owner);
      cluster_.Remove(node, [&](const Allocation& it) { return it.owner == mover.owner; });
    }
    const NodeInfo& cleared = *cluster_.NodeInfoNumbered(candidate.node);
    auto fit = NodeFilter(pod, rules_.policy, cluster_.AllowanceOf(pod)).Place(cleared);
    if (!fit || !rules_.may_run_on(pod, cleared)) return std::unexpected(std::nullopt);
    const Owner placed(PlacedOn(pod, node, std::move(fit->placement)));
    cluster_.Add(placed, Allocation::State::kReserved);
    trial.cost += CostOfBeing(placed);
    auto moves = finder_.Relocate(candidate.movers, &before);
    if (!moves) return std::unexpected(moves.error());
    for (const Move& move : *moves) trial.cost += CostOfBeing(Owner(move.to));
    trial.step = {.moves = std::move(*moves), .placed = placed.pod()};
    return trial;
  }

  const GangInput& input_;
  const MoveRules& rules_;
  Snapshot cluster_;
  const Pod& least_;
  RoomFinder finder_;
  Standing standing_;
  std::map<const Protection*, std::int64_t> taken_;
  std::size_t moves_ = 0;
  int offered_ = 0;  // The pods for which room has been looked for, for the member at hand.
  MovePlan plan_;
};

}  // namespace

std::vector<Move> MovePlan::Moves() const {
  return {std::from_range, steps | std::views::transform(&Step::moves) | std::views::join};
}

MovePlan PlanMoves(const GangInput& input, const MoveRules& rules) {
  return MovePlanner(input, rules).Plan();
}

Restraint RestraintOn(const Allocation& allocation, const Node& node) {
  const Pod& pod = allocation.owner.pod();
  if (pod.restraint != Restraint::kNone) return pod.restraint;
  if (PlacedByVolcano(pod)) return Restraint::kOtherScheduler;
  return node.forbids_disruption ? Restraint::kNodeOptedOut : Restraint::kNone;
}

}  // namespace gpuslice

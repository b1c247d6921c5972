#include "placement/plan/new_nodes.h"

#include <ranges>

#include "placement/plan/victim_rules.h"

namespace gpuslice {
namespace {

using Verdict = NewNodesPlan::Verdict;

// No real node has a slash in its name.
std::string NameOfNewNode(std::size_t position) { return "new/" + std::to_string(position); }

class NodePacker {
 public:
  NodePacker(NewNodesInput input, const NewNodeRules& rules)
      : input_(std::move(input)),
        rules_(rules),
        cluster_(input_.cluster.Fork()),
        finder_(cluster_, rules.policy, rules.may_run_on, cluster_.NodeNumbers()) {
    for (const auto& [position, type] : std::views::enumerate(input_.types)) {
      Node node = type.node;
      node.name = std::to_string(position);
      empty_.PutNode(std::move(node));
    }
  }

  NewNodesPlan Plan() && {
    std::vector<std::pair<std::pair<std::int32_t, std::int64_t>, const Applicant*>> ranked;
    ranked.reserve(input_.applicants.size());
    for (const Applicant& applicant : input_.applicants) {
      ranked.push_back(
          {{applicant.front().priority(), NeedsOf(applicant)[QuotaResource::kMemory]}, &applicant});
    }
    std::ranges::stable_sort(ranked, std::greater(), [](const auto& it) { return it.first; });
    for (const Applicant* applicant : ranked | std::views::values) {
      const Verdict verdict = Admit(*applicant);
      for (const Owner& owner : *applicant) plan_.verdicts[owner.uid()] = verdict;
    }
    return std::move(plan_);
  }

 private:
  [[nodiscard]] QuotaUse NeedsOf(const Applicant& applicant) const {
    QuotaUse needs;
    for (const Owner& owner : applicant) needs += LeastUseOf(owner.pod());
    return needs;
  }

  [[nodiscard]] QuotaUse LeastUseOf(const Pod& pod) const {
    const auto has_cards = [](const NodeType& type) { return !type.node.cards.empty(); };
    if (std::ranges::any_of(input_.types, has_cards)) return empty_.LeastUseOf(pod.request);
    return LeastQuotaUse(pod.request, Node{.cards = {{}}});  // A share of an unknown card counts as nothing.
  }

  // All of its pods or none.
  Verdict Admit(const Applicant& applicant) {
    const Standing standing = StandingOf(cluster_.AllowanceOf(applicant.front().pod()), NeedsOf(applicant));
    if (standing.is_over_quota) return Verdict::kOverQuota;
    std::optional<std::tuple<Snapshot, std::vector<NewNode>, std::vector<Owner>>> before;
    if (applicant.size() > 1) before.emplace(cluster_.Fork(), plan_.nodes, plan_.in_free_room);
    Verdict verdict = Verdict::kFitsNow;
    for (const Owner& owner : applicant) {
      if (TakeFreeRoom(owner)) continue;
      verdict = standing.borrowed_ratio > 0 ? Verdict::kOverQuota : TakeNewNode(owner);
      if (verdict != Verdict::kGetsNode) break;
    }
    if (verdict < Verdict::kFitsNow && before)
      std::tie(cluster_, plan_.nodes, plan_.in_free_room) = std::move(*before);
    return verdict;
  }

  bool TakeFreeRoom(const Owner& owner) {
    std::optional<Pod> placed = finder_.Place(owner.pod());
    if (placed)
      cluster_.Add(plan_.in_free_room.emplace_back(std::move(*placed)), Allocation::State::kReserved);
    return placed.has_value();
  }

  Verdict TakeNewNode(const Owner& owner) {
    if (JoinNewNode(owner)) return Verdict::kGetsNode;
    Verdict verdict = Verdict::kNoTypeAllowed;
    for (const Agreement agreement : {Agreement::kSure, Agreement::kPossible}) {
      for (std::size_t type = 0; type < input_.types.size(); ++type) {
        if (rules_.agreement_of(owner.pod(), type, nullptr) != agreement) continue;
        verdict = std::max(verdict, AddNode(owner, type));
        if (verdict == Verdict::kGetsNode) return verdict;
      }
    }
    return verdict;
  }

  // The tightest, since the aim is the fewest nodes. A node of an unknown type stands for any number of pods.
  bool JoinNewNode(const Owner& owner) {
    const Pod& pod = owner.pod();
    NodeFilter filter(pod, TightestFit());
    std::optional<std::pair<double, std::size_t>> best;
    for (std::size_t position = 0; position < plan_.nodes.size(); ++position) {
      const NewNode& node = plan_.nodes[position];
      const NodeInfo& info = *cluster_.FindNodeInfo(NameOfNewNode(position));
      std::optional<double> cost = std::numeric_limits<double>::max();
      if (!info.node.cards.empty())
        cost = Covers(info.occupancy.free, pod.request.host) ? filter.Cost(info) : std::nullopt;
      if (cost && (!best || *cost < best->first) && rules_.may_join(pod, info) &&
          rules_.agreement_of(pod, node.type, &node.pods.front().pod()) == Agreement::kSure)
        best.emplace(*cost, position);
    }
    return best && PutOn(owner, best->second);
  }

  Verdict AddNode(const Owner& owner, std::size_t type) {
    const Pod& pod = owner.pod();
    const NodeInfo& empty = *empty_.FindNodeInfo(std::to_string(type));
    const bool is_known = !empty.node.cards.empty();
    if (!Covers(empty.occupancy.free, pod.request.host) ||
        (is_known && NodeFilter(pod, TightestFit()).WhyNot(empty)))
      return Verdict::kTooLarge;
    if (is_known && NodeFilter(pod, TightestFit(), cluster_.AllowanceOf(pod)).WhyNot(empty))
      return Verdict::kOverQuota;
    const std::size_t pool = input_.types[type].pool;
    const auto in_pool =
        std::ranges::count(plan_.nodes, pool, [&](const NewNode& it) { return input_.types[it.type].pool; });
    if (plan_.nodes.size() >= input_.most || std::cmp_greater_equal(in_pool, input_.most_by_pool[pool]))
      return Verdict::kPoolFull;
    Node node = empty.node;
    node.name = NameOfNewNode(plan_.nodes.size());
    cluster_.PutNode(std::move(node));
    plan_.nodes.push_back({.type = type});
    PutOn(owner, plan_.nodes.size() - 1);
    return Verdict::kGetsNode;
  }

  bool PutOn(const Owner& owner, std::size_t position) {
    const Pod& pod = owner.pod();
    const NodeInfo& info = *cluster_.FindNodeInfo(NameOfNewNode(position));
    if (!info.node.cards.empty()) {
      auto fit = NodeFilter(pod, TightestFit(), cluster_.AllowanceOf(pod)).Place(info);
      if (!fit) return false;
      cluster_.Add(Owner(PlacedOn(pod, info.node.name, std::move(fit->placement))),
                   Allocation::State::kReserved);
    }
    plan_.nodes[position].pods.push_back(owner);
    return true;
  }

  const NewNodesInput input_;
  const NewNodeRules& rules_;
  Snapshot cluster_;
  Snapshot empty_;  // One node of each type, named by its position.
  RoomFinder finder_;
  NewNodesPlan plan_;
};

}  // namespace

NewNodesPlan PlanNewNodes(NewNodesInput input, const NewNodeRules& rules) {
  return NodePacker(std::move(input), rules).Plan();
}

}  // namespace gpuslice

#include "report/pending/move_advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "base/text.h"

namespace gpuslice::report {
namespace {

// Continues "2 pods".
const char* WordsFor(Restraint restraint) {
  switch (restraint) {
    case Restraint::kNone:
    case Restraint::kNoRoom:
      return "with nowhere else to go";
    case Restraint::kNoController:
      return "with no controller";
    case Restraint::kBoundToNode:
      return "tied to the node by a DaemonSet, the kubelet or nodeName";
    case Restraint::kOptedOut:
      return "with an annotation against disruption";
    case Restraint::kJob:
      return R"(of a job without the annotation gpuslice.io/movable: "true")";
    case Restraint::kClaim:
      return "with a ResourceClaim that is shared or names its cards";
    case Restraint::kGang:
      return "in a group";
    case Restraint::kOtherScheduler:
      return "placed by Volcano";
    case Restraint::kNodeOptedOut:
      return "on a node with karpenter.sh/do-not-disrupt";
    case Restraint::kMoreImportant:
      return "more important than this pod";
    case Restraint::kJustMoved:
      return "moved within the last hour";
    case Restraint::kBudget:
      return "protected by a PodDisruptionBudget";
  }
  std::unreachable();
}

}  // namespace

std::vector<int> CardIndexesOf(const Pod& placed, const Snapshot& cluster) {
  const Node& node = cluster.FindNodeInfo(placed.node)->node;
  std::vector<int> indexes;
  for (const auto& [card, load] : std::views::zip(node.cards, ChargeOf(placed, node))) {
    if (load != Load{}) indexes.push_back(card.index);
  }
  return indexes;
}

std::string DescribeMove(const Move& move, const Snapshot& cluster) {
  const std::vector<int> cards = CardIndexesOf(move.to, cluster);
  return fmt::format("{} from {} to card{} {} of {}", FullName(move.from.pod()), move.from.pod().node,
                     cards.size() > 1 ? "s" : "", fmt::join(cards, ","), move.to.node);
}

std::string DescribeMoves(const MovePlan& plan, const Snapshot& cluster) {
  std::vector<std::string> parts;
  for (const Move& move : plan.Moves()) parts.push_back(DescribeMove(move, cluster));
  return FirstFew(parts, kMostMoves);
}

std::string WhyMoved(const std::string& whom, const std::string& node) {
  return fmt::format("Evicted so that {} can start; room on {} is kept for this pod's replacement", whom,
                     node);
}

std::string WhyNoMoves(const MovePlan& plan) {
  if (plan.needs_no_move) return "it needs no move, because room is free now or once some pods have ended";
  std::vector<std::string> parts;
  parts.reserve(plan.staying.size());
  for (const auto& [restraint, count] : plan.staying) {
    parts.push_back(
        fmt::format("{} {}", Counted(static_cast<std::size_t>(count), "pod"), WordsFor(restraint)));
  }
  const std::string none = fmt::format("no set of up to {} moves would let it start", kMostMoves);
  return parts.empty() ? none
                       : fmt::format("{}; the nodes that could hold it have {}", none, Join(parts, ", "));
}

}  // namespace gpuslice::report

#include "report/pending/held_back.h"

#include <fmt/format.h>

#include "api/gang.h"
#include "base/clock.h"
#include "base/text.h"
#include "placement/plan/gang_start.h"

namespace gpuslice::report {
namespace {

std::int64_t SecondsLeft(const Pod& pod) { return pod.kept ? pod.kept->until - (UnixSeconds()) : 0; }

std::optional<Cause> WhyGangWaits(const Ledger& ledger, const Gang& gang, NodesFor nodes_for) {
  const std::string name = Printable(gang.ShortName());
  if (gang.size == 0) {
    return Because(Reason::kGroupIncomplete, fmt::format("its PodGroup {} has not been found", name),
                   fmt::format("create it, or give the pods the annotation {}", kGroupSizeAnnotation));
  }
  if (gang.Existing() < gang.size) {
    return Because(Reason::kGroupIncomplete,
                   fmt::format("only {} of the {} pods of its group {} exist, and they start together",
                               gang.Existing(), gang.size, name),
                   "create the others, or lower the group's size");
  }
  if (!gang.booked.empty() || gang.waiting.empty()) return std::nullopt;
  GangInput input{.cluster = ledger.snapshot().Fork(), .needed = static_cast<std::size_t>(gang.Needed())};
  for (const Pod* member : gang.waiting)
    input.members.push_back({.owner = Owner(*member), .nodes = nodes_for(*member)});
  const std::size_t fitting = PlaceGang(input).placed.size();
  if (fitting == input.needed) return std::nullopt;
  QuotaUse needs;
  for (const Pod* member : gang.waiting | std::views::take(input.needed))
    needs += input.cluster.LeastUseOf(member->request);
  const std::optional<Allowance> allowance = input.cluster.AllowanceOf(*gang.waiting.front());
  const std::optional<Refusal> over = allowance ? WhyOverQuota(*allowance, needs) : std::nullopt;
  const Advice why =
      over ? AdviceOn(*over) : Advice{.remedy = "wait for pods to end, or ask for less or for fewer"};
  return Because(Reason::kGroupDoesNotFit,
                 fmt::format("all {} pods of its group {} exist, but only {} of the {} that need a GPU fit, "
                             "and they start together{}",
                             gang.size, name, fitting, input.needed, over ? ": the group " + why.cause : ""),
                 why.remedy);
}

}  // namespace

std::optional<Cause> WhyHeldBack(const Ledger& ledger, const Pod& pod,
                                 const std::vector<std::size_t>& fitting, NodesFor nodes_for) {
  if (const Gang gang = pod.member ? ledger.GangNamed(pod.member->gang) : Gang();
      gang.Existing() > 0 && gang.StartsTogether()) {
    if (std::optional<Cause> cause = WhyGangWaits(ledger, gang, nodes_for)) return cause;
  }
  if (fitting.empty()) return std::nullopt;
  const bool borrows = ledger.WouldBorrow(pod);
  std::map<std::string, const Pod*> keepers;  // By node.
  for (const Pod* other : ledger.WaitingWithKeptRoom()) {
    const bool is_its_peer = pod.member && other->member && pod.member->gang == other->member->gang;
    if (other->uid != pod.uid && !is_its_peer && SecondsLeft(*other) > 0 &&
        (borrows || other->priority > pod.priority ||
         (other->priority == pod.priority && other->kept->holds_off_equals)))
      keepers.emplace(other->kept->node, other);
  }
  const auto keeper_on = [&](std::size_t node) {
    return keepers.find(ledger.snapshot().NodeInfoNumbered(node)->node.name);
  };
  if (std::ranges::any_of(fitting, [&](std::size_t node) { return keeper_on(node) == keepers.end(); }))
    return std::nullopt;
  const Pod& keeper = *keeper_on(fitting.front())->second;
  return Because(Reason::kRoomKept,
                 fmt::format("the free room on {} is kept for {}, which is ahead of it", keeper.kept->node,
                             FullName(keeper)),
                 "wait, or give this pod a higher priority");
}

std::string RoomKeptFor(const Pod& pod) {
  if (SecondsLeft(pod) <= 0) return "";
  // In minutes, so that a watch does not print it every second.
  return fmt::format(
      "room on {} is kept for it from pods of {} priority, for up to {} min more", Printable(pod.kept->node),
      pod.kept->holds_off_equals ? "the same or a lower" : "a lower", (SecondsLeft(pod) + 59) / 60);
}

}  // namespace gpuslice::report

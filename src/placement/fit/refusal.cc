#include "placement/fit/refusal.h"

#include <fmt/format.h>

#include <utility>

namespace gpuslice {
namespace {

using Cause = Refusal::Cause;

std::string Cards(const Refusal::Reason& reason) {
  return reason.cards == 1 ? "one card" : fmt::format("each of {} cards", reason.cards);
}

// Rounding the request up keeps it from reading the same as a free piece that is a few bytes short.
Bytes RoundedUp(Bytes size) { return MiB(UnitsToHold(size, MemoryUnit::kMiB)); }

std::string Needs(const Refusal& refusal) {
  const Refusal::Reason& reason = refusal.reason;
  if (!reason.memory && reason.percent < 100)
    return fmt::format("needs {}% of the memory of {}", reason.percent, Cards(reason));
  if (!reason.memory) {
    return reason.cards == 1 ? "needs one whole card" : fmt::format("needs {} whole cards", reason.cards);
  }
  return fmt::format("needs {} on {}", SizeAsIn(refusal, RoundedUp(*reason.memory)), Cards(reason));
}

Advice AdviceOnTooSmall(const Refusal& refusal) {
  const Refusal::Reason& reason = refusal.reason;
  Advice advice{
      .cause = fmt::format("{}, but {} {}", Needs(refusal),
                           reason.cards == 1 ? "the largest card has" : "the most that so many cards have is",
                           SizeAsIn(refusal, Bytes(refusal.most))),
      .remedy = "ask for less"};
  if (reason.counted_in) {
    advice.remedy += fmt::format(" (the amount is a plain count of {} here, with no suffix)",
                                 ToString(*reason.counted_in));
  }
  if (reason.memory && WasMeantAsMebibytes(refusal)) {
    const std::int64_t count = WholeUnits(*reason.memory, MemoryUnit::kGiB);
    advice.remedy +=
        fmt::format("; if you meant {} MiB, write {}", count, UnitsToHold(MiB(count), MemoryUnit::kGiB));
  }
  return advice;
}

Advice AdviceWithoutSelectors(const Refusal& refusal) {
  constexpr const char* kWait = "wait for a pod to end";
  constexpr const char* kLessOrWait = "ask for less or wait for a pod to end";
  const Refusal::Reason& reason = refusal.reason;
  switch (reason.cause) {
    case Cause::kFlawedRequest:
    case Cause::kOverQuota:
    case Cause::kGangWaits:
    case Cause::kNoMig:
    case Cause::kOnlyMig:
    case Cause::kMigTaken:
    case Cause::kNoLinkedCards:
    case Cause::kLinkedCardsTaken:
      return reason.flaw.advice();
    case Cause::kUnknownNode:
      return {.cause = "gpuslice has not seen this node",
              .remedy = "if it is new, the pod is tried again when it appears"};
    case Cause::kNoAgent:
      return {.cause = "no shared GPUs on this node", .remedy = "if it has cards, run gpuslice-agent on it"};
    case Cause::kNodeFault:
      return {.cause = "the node's cards cannot be used: " + reason.flaw.advice().cause,
              .remedy = reason.flaw.advice().remedy};
    case Cause::kSpellingOff:
      return {.cause = fmt::format("the node does not serve the {} spelling", reason.detail),
              .remedy = fmt::format("add {} to its gpuslice-agent's --spellings", reason.detail)};
    case Cause::kClaimsOff:
      return {.cause = "the node does not serve ResourceClaims",
              .remedy =
                  "start its gpuslice-agent with --dra, as the chart's dra.enabled does, and check that it "
                  "is ready"};
    case Cause::kResourcePaused:
      return {.cause = fmt::format("the node offers no {} until five minutes after the last pod that holds "
                                   "it as devices has ended",
                                   reason.detail),
              .remedy = "wait, or drain the node"};
    case Cause::kNoTrigger:
      return {.cause = fmt::format(
                  "the node has too much {} to list it as devices, so the container would start with no card",
                  reason.detail),
              .remedy =
                  "add the line \"gpuslice.io/gpus: 1\" to its resources.limits, as gpuslice's webhook does "
                  "for new pods"};
    case Cause::kDevicesTaken:
      return {
          .cause = fmt::format("a card has room, but the node's kubelet has only {} of {} left to hand out",
                               refusal.most, reason.detail),
          .remedy = kLessOrWait};
    case Cause::kNoCardSelected:
      return {.cause = "no card passes " + reason.detail,
              .remedy = "compare that with the models and UUIDs in the nodes' gpuslice.io/cards annotation"};
    case Cause::kNoComputeLeft:
      return {.cause = "the cards with enough memory have all their compute booked", .remedy = kWait};
    case Cause::kNoIdleCard:
      return {.cause =
                  "needs a card that no other pod is on, as the exclusive and mutex policies and 100% of the "
                  "cores do",
              .remedy = kLessOrWait};
    case Cause::kPodsCapped:
      return {.cause = fmt::format(
                  "the cards with room already have {} pods each, the most that the operator allows",
                  refusal.most),
              .remedy = kWait};
    case Cause::kNotOffered:
      return {.cause = "the node offers no " + reason.detail,
              .remedy = "check that gpuslice-agent is running and ready on it"};
    case Cause::kTooFewCards:
      return {.cause = fmt::format("needs {} distinct cards, but the most on one node is {}", reason.cards,
                                   refusal.most),
              .remedy = "ask for fewer"};
    case Cause::kCardsTooSmall:
      return AdviceOnTooSmall(refusal);
    case Cause::kCardsUnhealthy:
      return {.cause = Needs(refusal) + ", but too few cards of that size are healthy and in service",
              .remedy = "ask an operator to check them"};
    case Cause::kMemoryTaken:
      return {.cause = fmt::format("{}, but the most free on {} is {}", Needs(refusal), Cards(reason),
                                   SizeAsIn(refusal, Bytes(refusal.most))),
              .remedy = kLessOrWait};
    case Cause::kComputeTaken:
      return {.cause =
                  fmt::format("needs {}% of the compute on {}, but the most free beside enough memory is {}%",
                              reason.compute, Cards(reason), refusal.most),
              .remedy = kLessOrWait};
    case Cause::kVolcanosCardFull:
      return {.cause =
                  "the card that Volcano chose has no room, and its scheduler would lose count of a pod that "
                  "was moved",
              .remedy = "create the pod again"};
    case Cause::kNoArrangement:
      return {.cause = fmt::format("each container fits a card, but not all of them together: they need {} "
                                   "in all, and the most free on one card is {}",
                                   SizeAsIn(refusal, RoundedUp(reason.memory.value_or(Bytes()))),
                                   SizeAsIn(refusal, Bytes(refusal.most))),
              .remedy = kLessOrWait};
    case Cause::kSearchTooLong:
      return {.cause = "the pod's GPU containers can be arranged in too many ways to try them all",
              .remedy = "split it into smaller pods"};
  }
  std::unreachable();
}

std::string SelectorsRemark(const Refusal& refusal) {
  const std::string& selectors = refusal.reason.selectors;
  return selectors.empty() ? "" : " (counting only the cards that pass " + selectors + ")";
}

// An amount of what a quota limits, and what follows it where a pod needs it.
std::pair<std::string, const char*> QuotaAmount(QuotaResource resource, std::int64_t amount,
                                                MemoryUnit unit) {
  switch (resource) {
    case QuotaResource::kMemory:
      return {ToString(Bytes(amount), unit), " of GPU memory"};
    case QuotaResource::kCompute:
      return {fmt::format("{}%", amount), " of a card's compute"};
    case QuotaResource::kCards:
    case QuotaResource::kHamiCards:
      return {fmt::format("{} card{}", amount, amount == 1 ? "" : "s"), ""};
    case QuotaResource::kGpushareUnits:
      return {std::to_string(amount), " of GPU memory in gpushare's unit"};
    case QuotaResource::kVolcanoUnits:
      return {std::to_string(amount), " of GPU memory in Volcano's unit"};
  }
  std::unreachable();
}

}  // namespace

std::optional<Refusal> WhyOverQuota(const Allowance& allowance, const QuotaUse& needs) {
  const Allowance::Entry* entry = allowance.Exceeded(needs);
  if (entry == nullptr) return std::nullopt;
  const auto is_too_small = [&](const Allowance::Entry& it) {
    return needs[it.limit.resource] > it.limit.Most();
  };
  const auto too_small = std::ranges::find_if(allowance.entries, is_too_small);
  const bool may_wait = too_small == allowance.entries.end();
  if (!may_wait) entry = &*too_small;
  const QuotaLimit* limit = &entry->limit;
  const QuotaResource resource = limit->resource;
  const std::int64_t asked =
      resource == QuotaResource::kMemory ? RoundedUp(Bytes(needs[resource])).count() : needs[resource];
  const std::int64_t left = entry->Left();
  const MemoryUnit unit = UnitFor({Bytes(asked), Bytes(limit->hard), Bytes(left)});
  const auto [needed, of_what] = QuotaAmount(resource, asked, unit);
  const std::string lent =
      limit->borrow_limit > 0
          ? fmt::format(", with {} to borrow,", QuotaAmount(resource, limit->borrow_limit, unit).first)
          : "";
  return RefusalOf(
      Cause::kOverQuota,
      Flaw(fmt::format("needs {}{}, but ResourceQuota {} of {}{} leaves {}", needed, of_what, limit->quota,
                       QuotaAmount(resource, limit->hard, unit).first, lent,
                       QuotaAmount(resource, left, unit).first),
           may_wait ? "wait for a pod of the namespace to end, or raise the quota"
                    : "ask for less or raise the quota, because the request is larger than the whole quota"),
      may_wait ? 1 : 0);
}

std::string Describe(const Refusal& refusal) {
  return AdviceWithoutSelectors(refusal).Text() + SelectorsRemark(refusal);
}

Advice AdviceOn(const Refusal& refusal) {
  Advice advice = AdviceWithoutSelectors(refusal);
  advice.cause += SelectorsRemark(refusal);
  return advice;
}

std::string SizeAsIn(const Refusal& refusal, Bytes size) {
  if (size.count() == Bytes::kMost) return "more than any card holds";
  const Refusal::Reason& reason = refusal.reason;
  // A bare count is answered in its own unit.
  return ToString(size, reason.counted_in.value_or(
                            UnitFor({RoundedUp(reason.memory.value_or(Bytes())), Bytes(refusal.most)})));
}

bool WasMeantAsMebibytes(const Refusal& refusal) {
  const Refusal::Reason& reason = refusal.reason;
  if (reason.cause != Cause::kCardsTooSmall || reason.counted_in != MemoryUnit::kGiB || !reason.memory)
    return false;
  const Bytes largest(refusal.most);
  return *reason.memory >= std::min(largest * 8, std::max(largest * 3, GiB(256))) &&
         *reason.memory <= largest * 1024;
}

Nearness NearnessOf(const Refusal& refusal) {
  switch (refusal.reason.cause) {
    case Cause::kUnknownNode:
    case Cause::kNoAgent:
      return Nearness::kNoCards;
    case Cause::kNodeFault:
      return Nearness::kFault;
    case Cause::kFlawedRequest:
    case Cause::kNoCardSelected:
    case Cause::kNoMig:
    case Cause::kOnlyMig:
      return Nearness::kWrongCards;
    case Cause::kNoLinkedCards:
    case Cause::kTooFewCards:
    case Cause::kCardsTooSmall:
      return Nearness::kTooSmall;
    case Cause::kSpellingOff:
    case Cause::kClaimsOff:
    case Cause::kNotOffered:
    case Cause::kResourcePaused:
    case Cause::kNoTrigger:
      return Nearness::kNotServed;
    case Cause::kCardsUnhealthy:
      return Nearness::kUnhealthy;
    case Cause::kDevicesTaken:
    case Cause::kMemoryTaken:
    case Cause::kComputeTaken:
    case Cause::kNoComputeLeft:
    case Cause::kNoIdleCard:
    case Cause::kPodsCapped:
    case Cause::kVolcanosCardFull:
    case Cause::kNoArrangement:
    case Cause::kSearchTooLong:
    case Cause::kMigTaken:
    case Cause::kLinkedCardsTaken:
      return Nearness::kCrowded;
    case Cause::kOverQuota:
    case Cause::kGangWaits:
      return Nearness::kOverQuota;
  }
  std::unreachable();
}

bool RoomWouldHelp(const Refusal& refusal) { return NearnessOf(refusal) == Nearness::kCrowded; }

void Refusals::Add(std::size_t node, const Refusal& refusal) {
  Shared& shared = by_reason_[refusal.reason];
  shared.most = std::max(shared.most, refusal.most);
  shared.nodes.push_back(node);
}

std::vector<Rejection> Refusals::Summarize() && {
  std::vector<Rejection> rejections;
  rejections.reserve(by_reason_.size());
  for (auto& [reason, shared] : by_reason_) {
    rejections.push_back(
        {.refusal = {.reason = reason, .most = shared.most}, .nodes = std::move(shared.nodes)});
  }
  return rejections;
}

const Rejection* NearestOf(const std::vector<Rejection>& rejections) {
  if (rejections.empty()) return nullptr;
  const auto nearness = [](const Rejection& rejection) {
    return std::pair(NearnessOf(rejection.refusal), rejection.refusal.most);
  };
  return &*std::ranges::max_element(rejections, {}, nearness);
}

}  // namespace gpuslice

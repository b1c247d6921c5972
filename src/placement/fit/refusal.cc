#include "placement/fit/refusal.h"

#include <format>
#include <utility>

namespace gpuslice {
namespace {

using Cause = Refusal::Cause;

std::string Cards(const Refusal::Reason& reason) {
  return reason.cards == 1 ? "one card" : std::format("each of {} cards", reason.cards);
}

// A bare count is answered in its own unit.
std::string Size(Bytes size, const Refusal::Reason& reason) {
  if (size.count() == Bytes::kMost) return "more than any card holds";
  if (!reason.counted_in) return ToString(size);
  return std::format("{} {}", WholeUnits(size, *reason.counted_in), ToString(*reason.counted_in));
}

std::string Needs(const Refusal::Reason& reason) {
  if (!reason.memory && reason.percent < 100)
    return std::format("needs {}% of the memory of {}", reason.percent, Cards(reason));
  if (!reason.memory) {
    return reason.cards == 1 ? "needs one whole card" : std::format("needs {} whole cards", reason.cards);
  }
  // Rounding the request up keeps it from reading the same as a free piece that is a few bytes short.
  const Bytes asked = MiB(UnitsToHold(*reason.memory, MemoryUnit::kMiB));
  return std::format("needs {} on {}", Size(asked, reason), Cards(reason));
}

// A count of GiB far past any card's size, which would fit as MiB.
bool WasMeantAsMebibytes(const Refusal& refusal) {
  const Refusal::Reason& reason = refusal.reason;
  if (reason.cause != Cause::kCardsTooSmall || reason.counted_in != MemoryUnit::kGiB || !reason.memory)
    return false;
  const Bytes largest(refusal.most);
  return *reason.memory >= std::min(largest * 8, std::max(largest * 3, GiB(256))) &&
         *reason.memory <= largest * 1024;
}

std::string DescribeTooSmall(const Refusal& refusal) {
  const Refusal::Reason& reason = refusal.reason;
  std::string text =
      std::format("{}, but {} {}; ask for less", Needs(reason),
                  reason.cards == 1 ? "the largest card has" : "the most that so many cards have is",
                  Size(Bytes(refusal.most), reason));
  if (reason.counted_in) {
    text += std::format(" (the amount is a plain count of {} here, with no suffix)",
                        ToString(*reason.counted_in));
  }
  if (reason.memory && WasMeantAsMebibytes(refusal)) {
    const std::int64_t count = WholeUnits(*reason.memory, MemoryUnit::kGiB);
    text += std::format("; if you meant {} MiB, write {}", count, UnitsToHold(MiB(count), MemoryUnit::kGiB));
  }
  return text;
}

std::string DescribeCause(const Refusal& refusal) {
  const Refusal::Reason& reason = refusal.reason;
  switch (reason.cause) {
    case Cause::kFlawedRequest:
      return reason.detail;
    case Cause::kUnknownNode:
      return "gpuslice has not seen this node; if it is new, the pod is tried again when it appears";
    case Cause::kNoAgent:
      return "no shared GPUs on this node; if it has cards, run gpuslice-agent on it";
    case Cause::kNodeFault:
      return "the node's cards cannot be used: " + reason.detail;
    case Cause::kSpellingOff:
      return std::format(
          "the node does not serve the {0} spelling; add {0} to its gpuslice-agent's --spellings",
          reason.detail);
    case Cause::kResourcePaused:
      return std::format(
          "the node offers no {} until five minutes after the last pod that holds it as devices has ended; "
          "wait, or "
          "drain the node",
          reason.detail);
    case Cause::kNoTrigger:
      return std::format(
          "the node has too much {} to list it as devices, so the container would start with no card; add "
          "the line \"gpuslice.io/gpus: 1\" to its resources.limits, as gpuslice's webhook does for new pods",
          reason.detail);
    case Cause::kDevicesTaken:
      return std::format(
          "a card has room, but the node's kubelet has only {} of {} left to hand out; ask for less or wait "
          "for a pod to end",
          refusal.most, reason.detail);
    case Cause::kNoCardSelected:
      return std::format(
          "no card passes {}; compare that with the models and UUIDs in the nodes' gpuslice.io/cards "
          "annotation",
          reason.detail);
    case Cause::kNoComputeLeft:
      return "the cards with enough memory have all their compute booked; wait for a pod to end";
    case Cause::kNoIdleCard:
      return "needs a card that no other pod is on, as 100% of the cores or the mutex policy does; ask for "
             "less or wait for a pod to end";
    case Cause::kPodsCapped:
      return std::format(
          "the cards with room already have {} pods each, the most that the operator allows; wait for a pod "
          "to end",
          refusal.most);
    case Cause::kOverQuota:
      return reason.detail + "; wait for a pod of the namespace to end, or raise the quota";
    case Cause::kNotOffered:
      return std::format("the node offers no {}; check that gpuslice-agent is running and ready on it",
                         reason.detail);
    case Cause::kTooFewCards:
      return std::format("needs {} distinct cards, but the most on one node is {}; ask for fewer",
                         reason.cards, refusal.most);
    case Cause::kCardsTooSmall:
      return DescribeTooSmall(refusal);
    case Cause::kCardsUnhealthy:
      return Needs(reason) +
             ", but too few cards of that size are healthy and in service; ask an operator to check them";
    case Cause::kMemoryTaken:
      return std::format("{}, but the most free on {} is {}; ask for less or wait for a pod to end",
                         Needs(reason), Cards(reason), Size(Bytes(refusal.most), reason));
    case Cause::kComputeTaken:
      return std::format(
          "needs {}% of the compute on {}, but the most free beside enough memory is {}%; ask for less or "
          "wait "
          "for a pod to end",
          reason.compute, Cards(reason), refusal.most);
    case Cause::kVolcanosCardFull:
      return "the card that Volcano chose has no room, and its scheduler would lose count of a pod that was "
             "moved; create the pod again";
    case Cause::kNoArrangement:
      return std::format(
          "each container fits a card, but not all of them together: they need {} in all, and the most free "
          "on "
          "one card is {}; ask for less or wait for a pod to end",
          ToString(reason.memory.value_or(Bytes())), ToString(Bytes(refusal.most)));
    case Cause::kSearchTooLong:
      return "the pod's GPU containers can be arranged in too many ways to try them all; split it into "
             "smaller pods";
  }
  std::unreachable();
}

std::string SelectorsRemark(const Refusal& refusal) {
  const std::string& selectors = refusal.reason.selectors;
  return selectors.empty() ? "" : " (counting only the cards that pass " + selectors + ")";
}

std::pair<const char*, Nearness> KindOf(Cause cause) {
  using enum Nearness;
  switch (cause) {
    case Cause::kFlawedRequest:
      return {"FlawedRequest", kWrongCards};
    case Cause::kUnknownNode:
      return {"UnknownNode", kNoCards};
    case Cause::kNoAgent:
      return {"NoAgent", kNoCards};
    case Cause::kNodeFault:
      return {"NodeFault", kFault};
    case Cause::kSpellingOff:
      return {"SpellingOff", kNotServed};
    case Cause::kNotOffered:
      return {"AgentDown", kNotServed};
    case Cause::kResourcePaused:
      return {"ResourcePaused", kNotServed};
    case Cause::kNoTrigger:
      return {"NoCardCount", kNotServed};
    case Cause::kDevicesTaken:
      return {"DevicesTaken", kCrowded};
    case Cause::kNoCardSelected:
      return {"NoCardSelected", kWrongCards};
    case Cause::kTooFewCards:
      return {"TooFewCards", kTooSmall};
    case Cause::kCardsTooSmall:
      return {"CardsTooSmall", kTooSmall};
    case Cause::kCardsUnhealthy:
      return {"CardsUnhealthy", kUnhealthy};
    case Cause::kMemoryTaken:
      return {"MemoryTaken", kCrowded};
    case Cause::kComputeTaken:
    case Cause::kNoComputeLeft:
      return {"ComputeTaken", kCrowded};
    case Cause::kNoIdleCard:
      return {"NoIdleCard", kCrowded};
    case Cause::kPodsCapped:
      return {"PodsCapped", kCrowded};
    case Cause::kOverQuota:
      return {"OverQuota", kOverQuota};
    case Cause::kVolcanosCardFull:
      return {"VolcanosCardFull", kCrowded};
    case Cause::kNoArrangement:
      return {"NoArrangement", kCrowded};
    case Cause::kSearchTooLong:
      return {"SearchTooLong", kCrowded};
  }
  std::unreachable();
}

// An amount of what a quota limits, and what follows it where a pod needs it.
std::pair<std::string, const char*> QuotaAmount(QuotaResource resource, std::int64_t amount) {
  switch (resource) {
    case QuotaResource::kMemory:
      return {ToString(Bytes(amount)), " of GPU memory"};
    case QuotaResource::kCompute:
      return {std::format("{}%", amount), " of a card's compute"};
    case QuotaResource::kCards:
    case QuotaResource::kHamiCards:
      return {std::format("{} card{}", amount, amount == 1 ? "" : "s"), ""};
    case QuotaResource::kGpushareUnits:
      return {std::to_string(amount), " of GPU memory in gpushare's unit"};
    case QuotaResource::kVolcanoUnits:
      return {std::to_string(amount), " of GPU memory in Volcano's unit"};
  }
  std::unreachable();
}

}  // namespace

std::optional<Refusal> WhyOverQuota(const Allowance& allowance, const QuotaUse& needs) {
  const QuotaLimit* limit = allowance.Exceeded(needs);
  if (limit == nullptr) return std::nullopt;
  const auto [needed, of_what] = QuotaAmount(limit->resource, needs[limit->resource]);
  return RefusalOf(Cause::kOverQuota,
                   std::format("needs {}{}, but ResourceQuota {} of {} leaves {}", needed, of_what,
                               limit->quota, QuotaAmount(limit->resource, limit->hard).first,
                               QuotaAmount(limit->resource, allowance.Left(*limit)).first));
}

std::string Describe(const Refusal& refusal) { return DescribeCause(refusal) + SelectorsRemark(refusal); }

Advice AdviceIn(std::string_view message) {
  const std::size_t cut = message.find("; ");
  return {.cause = std::string(message.substr(0, cut)),
          .remedy = cut == std::string_view::npos ? "" : std::string(message.substr(cut + 2))};
}

Advice AdviceOn(const Refusal& refusal) {
  Advice advice = AdviceIn(DescribeCause(refusal));
  advice.cause += SelectorsRemark(refusal);
  return advice;
}

std::string NameOf(const Refusal& refusal) {
  return WasMeantAsMebibytes(refusal) ? "WrongUnit" : KindOf(refusal.reason.cause).first;
}

Nearness NearnessOf(const Refusal& refusal) { return KindOf(refusal.reason.cause).second; }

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

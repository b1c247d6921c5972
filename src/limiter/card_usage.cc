#include "limiter/card_usage.h"

#include <sched.h>

#include <utility>

#include "limiter/control.h"
#include "limiter/freestanding/waiting.h"
#include "limiter/graphs.h"
#include "limiter/nvml_usage.h"
#include "limiter/pools.h"

namespace gpuslice::limiter {
namespace {

using share::kMillisecond;
using share::Now;

// An NVML query holds the driver's locks, and is slower the more the card's processes have allocated. So each
// is followed by a pause this many times as long.
constexpr std::uint64_t kPauseFactor = 100;
// A query covers this much growth. More forces another, unless kMostPauseOwed of pause is still to come.
constexpr std::uint64_t kUnmeasuredGrowth = 16 * share::kMiB;
constexpr std::uint64_t kMostPauseOwed = 2000 * kMillisecond;
// This much more always forces one.
constexpr std::uint64_t kLargeGrowth = 240 * share::kMiB;
constexpr std::uint64_t kMeasureAllInterval = 100 * kMillisecond;

void Publish(Card card) { TheLedger().Hold(card, records.usages[card].known + records.usages[card].hidden); }

std::uint64_t InUse(Card card) { return TheLedger().Sum(card) + records.usages[card].others_hidden; }

std::uint64_t Left(Card card) { return Less(ShareOn(card), InUse(card)); }

// Only memory that came without a reservation can take an enforced share over its size.
void NotePeak(Card card, bool was_reserved) {
  TheLedger().NotePeak(card, TheLimits().enforces && was_reserved ? ShareOn(card) : UINT64_MAX);
}

// Two processes that race for the last bytes can both lose, but never both win.
bool Add(Card card, std::uint64_t bytes) {
  const bool enforces = TheLimits().enforces;
  if (enforces && bytes > Left(card)) return false;
  Charge(card, bytes);
  if (!enforces || InUse(card) <= ShareOn(card)) return true;
  Credit(card, bytes);
  return false;
}

void Refuse(Card card, std::uint64_t bytes, const char* purpose) {
  TheLedger().NoteRefusal(card, bytes);
  if (std::exchange(records.has_refused, true) && *purpose == '\0') return;
  if (card == share::kMostCards) {
    Say("refused GPU memory on a card that this container was not given; do not set NVIDIA_VISIBLE_DEVICES "
        "or CUDA_VISIBLE_DEVICES to others");
    return;
  }
  Say("refused %lu MiB of GPU memory%s: this container's share is %lu MiB, of which %lu are in use; ask for "
      "more in the pod's resources.limits",
      RoundUp(bytes, share::kMiB) / share::kMiB, purpose, ShareOn(card) / share::kMiB,
      InUse(card) / share::kMiB);
}

void MeasureWithinBudget(Card card, std::uint64_t now) {
  Measure(card);
  const std::uint64_t ended = Now();
  records.pause_ends_at = std::max(records.pause_ends_at, ended) + (kPauseFactor * (ended - now));
}

// NVML counts a program's nvmlShutdown against our nvmlInit too.
Reading ReadAfterRefreshing(Card card, bool& is_exact) {
  for (bool may_restart = true;; may_restart = false) {
    is_exact = RefreshPools(card);
    RefreshGraphs(card);
    const Reading reading = ReadNvml(card);
    if (!reading.was_shut_down || !may_restart) return reading;
    RestartNvml();
  }
}

}  // namespace

bool TryReserve(Card card, std::uint64_t bytes) {
  if (card == kNoCard || bytes == 0) return true;
  CardUsage& usage = records.usages[card];
  const std::uint64_t growth = Less(usage.known + bytes, usage.measured_up_to);
  const std::uint64_t now = Now();
  const std::uint64_t pause_owed = Less(records.pause_ends_at, now);
  if (growth >= kLargeGrowth || (growth > 0 && pause_owed < kMostPauseOwed) ||
      (pause_owed == 0 && now >= usage.measure_at)) {
    MeasureWithinBudget(card, now);
    usage.measured_up_to += bytes;
  }
  return Add(card, bytes);
}

void Reclaim(Card card, std::uint64_t bytes) {
  TrimPools(card);
  TrimGraphs(card);
  const std::uint64_t room = MeasureRoom(card);
  if (room < bytes && room + IdleInPools(card) >= bytes) {
    ReleasePendingFrees(card);
    MeasureRoom(card);
  }
  GrowFor(card, bytes);
}

void GrowFor(Card card, std::uint64_t bytes) {
  // Other processes of the container may take what it has grown by.
  for (std::uint64_t asked = 0;
       Left(card) < bytes && ShareOn(card) >= asked && TheControl().ceiling_bytes > 0;) {
    asked = InUse(card) + bytes;
    const Unlocked unlocked;
    AwaitGrowth(card, asked);
  }
}

bool ReserveOrRefuse(Card card, std::uint64_t bytes, const char* purpose) {
  for (int tries = 0; tries < 4; ++tries) {
    if (bytes == 0 || Add(card, bytes)) return true;
    sched_yield();
  }
  Refuse(card, bytes, purpose);
  return false;
}

bool Reserve(Card card, std::uint64_t bytes, const char* purpose) {
  if (TryReserve(card, bytes)) return true;
  Reclaim(card, bytes);
  return ReserveOrRefuse(card, bytes, purpose);
}

bool TryReserveAfterwards(Card card, std::uint64_t bytes) {
  if (bytes == 0) return true;
  TheLedger().Sweep(card);
  return Add(card, bytes);
}

bool ReserveAfterwards(Card card, std::uint64_t bytes) {
  return TryReserveAfterwards(card, bytes) || ReserveOrRefuse(card, bytes);
}

void Settle(Card card, std::uint64_t reserved, std::uint64_t taken) {
  if (card == kNoCard) return;
  if (taken != reserved) {
    records.usages[card].known += taken - reserved;
    Publish(card);
  }
  if (taken > 0) NotePeak(card, taken <= reserved);
}

void Charge(Card card, std::uint64_t bytes) {
  records.usages[card].known += bytes;
  Publish(card);
}

std::uint64_t ContextCharge(Card card) {
  if (card == kNoCard) return 0;
  return TheLimits().context_bytes.value_or(share::ContextBytesFor(records.usages[card].threads));
}

void ContextMade(Card card) {
  if (card == kNoCard) return;
  CardUsage& usage = records.usages[card];
  usage.known -= ContextCharge(card);
  usage.hidden += ContextCharge(card);
  ++usage.contexts;
  usage.overhead.reset();
  Measure(card);
}

void ContextEnded(Card card) {
  if (card == kNoCard) return;
  CardUsage& usage = records.usages[card];
  usage.hidden = Less(usage.hidden, ContextCharge(card));
  --usage.contexts;
  usage.overhead.reset();
  Measure(card);
}

void Measure(Card card) {
  CardUsage& usage = records.usages[card];
  bool pools_are_exact = false;
  const Reading reading = ReadAfterRefreshing(card, pools_are_exact);
  const std::uint64_t hidden_before = usage.hidden;
  if (usage.contexts > 0) TheLedger().NoteEstimate(reading.own == Reading::kNotListed);
  if (reading.own == Reading::kNotListed) {
    usage.hidden = usage.contexts * ContextCharge(card);
  } else if (reading.own != Reading::kFailed) {
    // `known` is never too low, so the difference is never too high. It replaces a higher figure only when
    // exact.
    const std::uint64_t difference = Less(reading.own, usage.known);
    usage.hidden = usage.uncertain == 0 && pools_are_exact ? difference : std::max(usage.hidden, difference);
  }
  usage.others_hidden = reading.others_hidden;
  Publish(card);
  NotePeak(card, usage.hidden <= hidden_before);
  usage.measured_up_to = usage.known + kUnmeasuredGrowth;
  usage.measure_at = Now() + kMillisecond;
}

void MeasureNowAndThen() {
  const std::uint64_t now = Now();
  if (now < std::max(records.measure_all_at, records.pause_ends_at)) return;
  records.measure_all_at = now + kMeasureAllInterval;
  for (Card card = 0; card < records.usages.size(); ++card) {
    if (records.usages[card].contexts > 0) MeasureWithinBudget(card, Now());
  }
}

std::uint64_t MeasureRoom(Card card) {
  TheLedger().Sweep(card);
  if (TheLedger().HasSlot()) {
    Measure(card);
  } else {
    records.usages[card].others_hidden = ReadNvml(card).others_hidden;
  }
  return Left(card);
}

}  // namespace gpuslice::limiter

#include "limiter/account.h"

#include <sched.h>

#include <ctime>
#include <utility>

#include "limiter/graphs.h"
#include "limiter/meter.h"
#include "limiter/pools.h"

namespace gpuslice::limiter {
namespace {

constexpr std::uint64_t kMillisecond = 1'000'000;
// Allocations measure when they reach a new height, and otherwise for a hundredth of the time at most.
constexpr std::uint64_t kUnmeasuredGrowth = 16 * share::kMiB;
constexpr std::uint64_t kPausePerMeasurement = 100;
constexpr std::uint64_t kOld = 100 * kMillisecond;

std::uint64_t Now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (static_cast<std::uint64_t>(time.tv_sec) * 1000 * kMillisecond) +
         static_cast<std::uint64_t>(time.tv_nsec);
}

void Publish(Card card) {
  TheLedger().Hold(card, records.accounts[card].known + records.accounts[card].hidden);
}

std::uint64_t InUse(Card card) { return TheLedger().Sum(card) + records.accounts[card].others_hidden; }

std::uint64_t Left(Card card) { return Less(share::ShareOf(TheLimits(), card), InUse(card)); }

// Only memory that came without a reservation can take an enforced share over its size.
void NotePeak(Card card, bool was_reserved) {
  TheLedger().NotePeak(card,
                       TheLimits().enforces && was_reserved ? share::ShareOf(TheLimits(), card) : UINT64_MAX);
}

// Two processes that race for the last bytes can both lose, but never both win.
bool Add(Card card, std::uint64_t bytes) {
  const bool enforces = TheLimits().enforces;
  if (enforces && bytes > Left(card)) return false;
  Charge(card, bytes);
  if (!enforces || InUse(card) <= share::ShareOf(TheLimits(), card)) return true;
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
      RoundUp(bytes, share::kMiB) / share::kMiB, purpose, share::ShareOf(TheLimits(), card) / share::kMiB,
      InUse(card) / share::kMiB);
}

bool Insist(Card card, std::uint64_t bytes, const char* purpose) {
  for (int tries = 0; tries < 4; ++tries) {
    if (Add(card, bytes)) return true;
    sched_yield();
  }
  Refuse(card, bytes, purpose);
  return false;
}

}  // namespace

bool TryReserve(Card card, std::uint64_t bytes) {
  if (card == kNoCard || bytes == 0) return true;
  const Account& account = records.accounts[card];
  if (account.known + bytes > account.measured_up_to || Now() >= account.measure_at) {
    Measure(card);
    records.accounts[card].measured_up_to += bytes;
  }
  return Add(card, bytes);
}

bool Reserve(Card card, std::uint64_t bytes, const char* purpose) {
  if (TryReserve(card, bytes)) return true;
  TrimPools(card);
  TrimGraphs(card);
  Room(card);
  return Insist(card, bytes, purpose);
}

bool ReserveAfterwards(Card card, std::uint64_t bytes) {
  if (bytes == 0) return true;
  TheLedger().Sweep(card);
  return Insist(card, bytes, "");
}

void Settle(Card card, std::uint64_t reserved, std::uint64_t taken) {
  if (card == kNoCard) return;
  if (taken != reserved) {
    records.accounts[card].known += taken - reserved;
    Publish(card);
  }
  if (taken > 0) NotePeak(card, taken <= reserved);
}

void Charge(Card card, std::uint64_t bytes) {
  records.accounts[card].known += bytes;
  Publish(card);
}

void ContextMade(Card card) {
  if (card == kNoCard) return;
  Account& account = records.accounts[card];
  account.known -= TheLimits().context_bytes;
  account.hidden += TheLimits().context_bytes;
  ++account.contexts;
  Measure(card);
}

void ContextEnded(Card card) {
  if (card == kNoCard) return;
  Account& account = records.accounts[card];
  account.hidden = Less(account.hidden, TheLimits().context_bytes);
  --account.contexts;
  Measure(card);
}

void Measure(Card card) {
  Account& account = records.accounts[card];
  const std::uint64_t started = Now();
  const std::uint64_t hidden_before = account.hidden;
  const bool pools_are_exact = RefreshPools(card);
  RefreshGraphs(card);
  const Reading reading = ReadMeter(card);
  if (reading.own == Reading::kNotListed) {
    account.hidden = account.contexts * TheLimits().context_bytes;
  } else if (reading.own != Reading::kFailed) {
    // `known` is never too low, so the difference is never too high. It replaces a higher figure only when
    // exact.
    const std::uint64_t difference = Less(reading.own, account.known);
    account.hidden =
        account.uncertain == 0 && pools_are_exact ? difference : std::max(account.hidden, difference);
  }
  account.others_hidden = reading.others_hidden;
  Publish(card);
  NotePeak(card, account.hidden <= hidden_before);
  const std::uint64_t ended = Now();
  account.measured_up_to = account.known + kUnmeasuredGrowth;
  account.measure_at = ended + std::clamp(kPausePerMeasurement * (ended - started), kMillisecond, kOld);
}

void MeasureNowAndThen() {
  const std::uint64_t now = Now();
  if (now < records.measure_all_at) return;
  records.measure_all_at = now + kOld;
  records.cards_by_device.ForEach([&](std::uint64_t, Card card) {
    if (records.accounts[card].contexts > 0) Measure(card);
  });
}

std::uint64_t Room(Card card) {
  TheLedger().Sweep(card);
  if (TheLedger().HasSlot()) {
    Measure(card);
  } else {
    records.accounts[card].others_hidden = ReadMeter(card).others_hidden;
  }
  return Left(card);
}

}  // namespace gpuslice::limiter

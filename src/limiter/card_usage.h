#pragma once

#include <optional>

#include "limiter/records.h"

// Charging the share. All of it needs the Lock. Whatever measures or reclaims may give the Lock up meanwhile.
// Only Reserve, TryReserve, Settle, Credit, BeginCall, EndCall and the Context functions accept kNoCard.
namespace gpuslice::limiter {

inline constexpr std::uint64_t kPage = 2 * share::kMiB;

// Sizes stop at kMostBytes times two, which is over any share and far from overflowing.
constexpr std::uint64_t Capped(std::uint64_t bytes) { return std::min(bytes, 2 * share::kMostBytes); }
constexpr std::uint64_t RoundUp(std::uint64_t bytes, std::uint64_t unit) {
  return (Capped(bytes) + unit - 1) / unit * unit;
}
constexpr std::uint64_t Times(std::uint64_t a, std::uint64_t b) {
  return a != 0 && b > Capped(UINT64_MAX) / a ? Capped(UINT64_MAX) : a * b;
}
constexpr std::uint64_t Less(std::uint64_t a, std::uint64_t b) { return a > b ? a - b : 0; }

// Charges `bytes` if they fit the share, before the driver is asked for them. Before it refuses, it takes
// back what pools, graphs and dead processes hold, and waits for the share to grow if it may. A refusal is
// counted, and the first is explained on stderr.
[[nodiscard]] bool Reserve(Card card, std::uint64_t bytes, const char* purpose = "");

// As Reserve, but a failure is cheap and is no refusal.
[[nodiscard]] bool TryReserve(Card card, std::uint64_t bytes);

// The two halves of Reserve after TryReserve has failed.
void Reclaim(Card card, std::uint64_t bytes);
[[nodiscard]] bool ReserveOrRefuse(Card card, std::uint64_t bytes, const char* purpose = "");

// As Reserve, for a need that reclaiming can change. It returns the bytes that it has reserved.
template <class Lacking>
std::optional<std::uint64_t> ReserveLacking(Card card, Lacking lacking) {
  std::uint64_t bytes = lacking();
  if (TryReserve(card, bytes)) return bytes;
  Reclaim(card, bytes);
  bytes = lacking();
  return ReserveOrRefuse(card, bytes) ? std::optional(bytes) : std::nullopt;
}

// The last step of Reclaim: where the pod may grow by itself, it waits until `bytes` fit or the agent
// refuses.
void GrowFor(Card card, std::uint64_t bytes);

// As Reserve and TryReserve, for memory that the driver has already taken. They measure nothing, which would
// count that twice.
[[nodiscard]] bool ReserveAfterwards(Card card, std::uint64_t bytes);
[[nodiscard]] bool TryReserveAfterwards(Card card, std::uint64_t bytes);

// Changes a charge from `reserved` to what the driver really took, or gave back, whether or not that fits.
void Settle(Card card, std::uint64_t reserved, std::uint64_t taken);

// For memory that is about to be freed again, and so is no peak.
void Charge(Card card, std::uint64_t bytes);

inline void Credit(Card card, std::uint64_t bytes) { Settle(card, bytes, 0); }

// While a call runs outside the Lock, NVML's figure may lack what is charged for it.
inline void BeginCall(Card card) {
  if (card != kNoCard) ++records.usages[card].uncertain;
}
inline void EndCall(Card card) {
  if (card != kNoCard) --records.usages[card].uncertain;
}

// What a context is charged until NVML gives its real size.
std::uint64_t ContextCharge(Card card);

// A context's reservation becomes hidden memory, which NVML then corrects.
void ContextMade(Card card);
void ContextEnded(Card card);

// Corrects the charge by NVML's figure for this process, or by the fixed one for each context where it has
// none.
void Measure(Card card);
// The same for every card, ten times a second at most, and for at most a hundredth of the time.
void MeasureNowAndThen();

// What is left of the share, with all that is known brought up to date.
std::uint64_t MeasureRoom(Card card);

}  // namespace gpuslice::limiter

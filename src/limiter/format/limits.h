#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

// The file in which the agent gives a container its share. docs/reference/records.md has the format.
// This folder goes into libgpuslice-limit.so, so it uses nothing from libstdc++ but its headers.
namespace gpuslice::share {

// In one folder, which is the library's own.
inline constexpr const char* kLibraryFile = "libgpuslice-limit.so";
inline constexpr const char* kLimitsFile = "limits";
inline constexpr const char* kLedgerFile = "ledger";

inline constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;
inline constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 44;  // Of any one size.
inline constexpr std::size_t kMostCards = 64;
inline constexpr std::size_t kLongestLimitsFile = 16384;

// The charge for a CUDA context on a card that can hold this many threads at once. Measured contexts take
// about 2 KiB a thread; the rest is for the kernels and libraries that a program loads.
constexpr std::uint64_t ContextBytesFor(std::uint64_t threads) { return (threads * 2048) + (112 * kMiB); }

using Uuid = std::array<unsigned char, 16>;

constexpr bool IsUuid(std::string_view text) { return text.starts_with("GPU-") || text.starts_with("MIG-"); }

// The last 32 hexadecimal digits of such a text as CUDA's 16 bytes.
Uuid ReadUuid(std::string_view text);

struct Limits {
  struct Card {
    Uuid uuid{};
    std::uint64_t bytes = 0;
  };

  bool enforces = true;       // Else it only counts.
  bool reports_share = true;  // As the card's total. Else only the free memory is capped.
  bool charges_managed = true;
  std::optional<std::uint64_t> context_bytes;  // None: it follows the card.
  std::size_t count = 0;
  std::array<Card, kMostCards> cards{};
};

// The card's position in `limits`, or kMostCards for one that the container was not given.
std::size_t FindCard(const Limits& limits, const Uuid& uuid);

// 0 for a card that the container was not given.
inline std::uint64_t ShareOf(const Limits& limits, std::size_t card) {
  return card < limits.count ? limits.cards[card].bytes : 0;
}

struct Mistake {
  const char* what = nullptr;  // Null if there is none.
  int line = 0;
};

// How `text` spells each of the cards.
using CardNames = std::array<std::string_view, kMostCards>;

// limits_writer.h has the other direction.
Mistake ParseLimits(std::string_view text, Limits& limits, CardNames* names = nullptr);

}  // namespace gpuslice::share

#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpuslice {

// An amount of memory. Arithmetic stops at 0 and at 1 EiB, so a huge request never wraps into one that
// fits, and an overbooked card has nothing free rather than everything.
class Bytes {
 public:
  static constexpr std::int64_t kMost = std::int64_t{1} << 60;

  constexpr Bytes() = default;
  constexpr explicit Bytes(std::int64_t count) : count_(std::clamp<std::int64_t>(count, 0, kMost)) {}

  [[nodiscard]] constexpr std::int64_t count() const { return count_; }

  friend constexpr Bytes operator+(Bytes a, Bytes b) { return Bytes(a.count_ + b.count_); }
  friend constexpr Bytes operator-(Bytes a, Bytes b) { return Bytes(a.count_ - b.count_); }
  friend constexpr Bytes operator*(Bytes a, std::int64_t times) {
    if (times <= 0) return {};
    return Bytes(a.count_ > kMost / times ? kMost : a.count_ * times);
  }
  constexpr Bytes& operator+=(Bytes more) { return *this = *this + more; }
  friend constexpr auto operator<=>(Bytes, Bytes) = default;

 private:
  std::int64_t count_ = 0;
};

constexpr Bytes MiB(std::int64_t count) { return Bytes(std::int64_t{1} << 20) * count; }
constexpr Bytes GiB(std::int64_t count) { return MiB(1024) * count; }

// "4 GiB" where that is exact, else whole MiB rounded down, else bytes.
std::string ToString(Bytes size);

// What one of a bare count, such as gpushare's, stands for.
enum class MemoryUnit : std::uint8_t { kGiB, kMiB };

constexpr Bytes SizeOf(MemoryUnit unit) { return unit == MemoryUnit::kGiB ? GiB(1) : MiB(1); }
constexpr std::int64_t WholeUnits(Bytes size, MemoryUnit unit) { return size.count() / SizeOf(unit).count(); }
constexpr std::int64_t UnitsToHold(Bytes size, MemoryUnit unit) {
  return (size.count() + SizeOf(unit).count() - 1) / SizeOf(unit).count();
}

std::string ToString(MemoryUnit unit);

// For the sizes of one sentence: GiB if each is a whole number of those.
MemoryUnit UnitFor(std::initializer_list<Bytes> sizes);
std::string ToString(Bytes size, MemoryUnit unit);  // Rounded down.

// Takes "GiB", "Gi", "MiB" and "Mi", in any letter case.
std::optional<MemoryUnit> ParseMemoryUnit(std::string_view text);

// What the bare counts of the spellings whose unit is the operator's choice stand for.
struct Units {
  MemoryUnit gpushare = MemoryUnit::kGiB;
  std::int64_t volcano_mebibytes = 1;  // Volcano's "memory factor".

  friend auto operator<=>(const Units&, const Units&) = default;
};

}  // namespace gpuslice

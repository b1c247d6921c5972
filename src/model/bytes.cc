#include "model/bytes.h"

#include <cctype>

namespace gpuslice {

std::string ToString(Bytes size) {
  if (size.count() % GiB(1).count() == 0) return std::to_string(WholeUnits(size, MemoryUnit::kGiB)) + " GiB";
  if (size >= MiB(1)) return std::to_string(WholeUnits(size, MemoryUnit::kMiB)) + " MiB";
  return std::to_string(size.count()) + " bytes";
}

std::string ToString(MemoryUnit unit) { return unit == MemoryUnit::kGiB ? "GiB" : "MiB"; }

MemoryUnit UnitFor(std::initializer_list<Bytes> sizes) {
  const auto is_whole = [](Bytes size) { return size.count() % GiB(1).count() == 0; };
  return std::ranges::all_of(sizes, is_whole) ? MemoryUnit::kGiB : MemoryUnit::kMiB;
}

std::string ToString(Bytes size, MemoryUnit unit) {
  return std::to_string(WholeUnits(size, unit)) + " " + ToString(unit);
}

std::optional<MemoryUnit> ParseMemoryUnit(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (lower == "gib" || lower == "gi") return MemoryUnit::kGiB;
  if (lower == "mib" || lower == "mi") return MemoryUnit::kMiB;
  return std::nullopt;
}

}  // namespace gpuslice

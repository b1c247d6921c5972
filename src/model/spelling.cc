#include "model/spelling.h"

#include <algorithm>
#include <array>
#include <utility>

namespace gpuslice {
namespace {

constexpr std::array<std::string_view, 5> kSpellingNames = {"gpuslice", "aliyun", "volcano", "volcano-vgpu",
                                                            "hami"};

}  // namespace

std::string ToString(Spelling spelling) {
  return std::string(kSpellingNames.at(std::to_underlying(spelling)));
}

std::optional<Spelling> ParseSpelling(std::string_view name) {
  const auto* found = std::ranges::find(kSpellingNames, name);
  if (found == kSpellingNames.end()) return std::nullopt;
  return static_cast<Spelling>(found - kSpellingNames.begin());
}

}  // namespace gpuslice

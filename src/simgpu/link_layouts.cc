#include "simgpu/link_layouts.h"

#include <array>

namespace gpuslice::simgpu {

unsigned LinkLayout::DirectNvlinks(std::size_t a, std::size_t b) const {
  static constexpr auto kDgx1Links = std::to_array<std::string_view>(
      {"01122000", "10210200", "12020010", "21200001", "20000112", "02001021", "00101202", "00012120"});
  if (kind == Kind::kDgx1) return static_cast<unsigned>(kDgx1Links.at(a).at(b) - '0');
  return kind == Kind::kPairs && a != b && a / 2 == b / 2 ? 12 : 0;
}

Result<LinkLayout> ParseLinkLayout(std::string_view name, std::size_t cards) {
  using enum LinkLayout::Kind;
  if (name.empty()) return LinkLayout();
  if (name == "nvswitch") return LinkLayout{.kind = kNvswitch, .cards = cards};
  if (name == "pairs") return LinkLayout{.kind = kPairs, .cards = cards};
  if (name != "dgx1")
    return InvalidError("\"" + std::string(name) + "\" is no layout", "write dgx1, nvswitch or pairs");
  if (cards != 8) return InvalidError("a DGX-1 has 8 cards, not " + std::to_string(cards), "simulate 8");
  return LinkLayout{.kind = kDgx1, .cards = cards};
}

}  // namespace gpuslice::simgpu

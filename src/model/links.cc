#include "model/links.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <utility>

namespace gpuslice {
namespace {

constexpr auto kPciePathNames =
    std::to_array<std::string_view>({"?", "SYS", "NODE", "PHB", "PXB", "PIX", "BOARD"});

}  // namespace

std::string ToString(PciePath path) { return std::string(kPciePathNames.at(std::to_underlying(path))); }

std::string ToString(Link link) {
  return (link.nvlinks > 0 ? "NV" + std::to_string(link.nvlinks) + "/" : "") + ToString(link.pcie);
}

Link ParseLink(std::string_view text) {
  Link link;
  if (const std::size_t slash = text.find('/'); text.starts_with("NV") && slash != std::string_view::npos) {
    if (unsigned count = 0; absl::SimpleAtoi(text.substr(2, slash - 2), &count))
      link.nvlinks = static_cast<std::uint8_t>(std::min(count, 255U));
    text.remove_prefix(slash + 1);
  }
  if (const auto* name = std::ranges::find(kPciePathNames, text); name != kPciePathNames.end())
    link.pcie = static_cast<PciePath>(name - kPciePathNames.begin());
  return link;
}

}  // namespace gpuslice

#pragma once

#include "base/flags.h"
#include "base/json.h"

namespace gpuslice::cli {

// kubectl's -o.
struct Output {
  std::string format = "table";

  [[nodiscard]] bool IsWide() const { return format == "wide"; }
  [[nodiscard]] bool IsDocument() const { return format == "json" || format == "yaml"; }
  [[nodiscard]] std::string Text(const Json& document) const;
  void Print(const Json& document) const;
};

void AddOutputFlag(Flags& flags, Output& output);

enum class Colour : std::uint8_t { kNone, kBold, kGreen, kYellow, kRed };

// Makes `text` safe for a terminal, and colours it if stdout is one and NO_COLOR is not set.
std::string Paint(Colour colour, std::string_view text);

}  // namespace gpuslice::cli

#include "cli/output.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <iostream>

#include "base/files.h"
#include "base/text.h"
#include "base/yaml.h"

namespace gpuslice::cli {

std::string Output::Text(const Json& document) const {
  return format == "json" ? ToIndentedText(document) : ToYaml(document);
}

void Output::Print(const Json& document) const { std::cout << Text(document) << std::flush; }

void AddOutputFlag(Flags& flags, Output& output) {
  flags.Choice("-o,--output", output.format, {"table", "wide", "json", "yaml"},
               "wide, json and yaml leave nothing out.");
}

std::string Paint(Colour colour, std::string_view text) {
  static const bool kInColour =
      isatty(STDOUT_FILENO) != 0 && Environment("NO_COLOR").empty() && Environment("TERM") != "dumb";
  constexpr std::array kCodes = {0, 1, 32, 33, 31};
  if (!kInColour || colour == Colour::kNone) return Printable(text);
  return fmt::format("\033[{}m{}\033[0m", kCodes[std::to_underlying(colour)], Printable(text));
}

}  // namespace gpuslice::cli

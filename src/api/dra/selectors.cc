#include "api/dra/selectors.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "api/dra/names.h"

namespace gpuslice::dra {
namespace {

bool TakeToken(std::string_view& rest, std::string_view token) {
  rest = absl::StripLeadingAsciiWhitespace(rest);
  return absl::ConsumePrefix(&rest, token);
}

// Only one with no escapes.
std::optional<std::string> TakeString(std::string_view& rest) {
  const char quote = TakeToken(rest, "'") ? '\'' : '"';
  if (quote == '"' && !TakeToken(rest, "\"")) return std::nullopt;
  std::string text(rest.substr(0, rest.find(quote)));
  if (text.size() == rest.size() || text.contains('\\')) return std::nullopt;
  rest.remove_prefix(text.size() + 1);
  return text;
}

}  // namespace

std::optional<Selector> ReadSelector(std::string_view expression) {
  std::string_view rest = expression;
  if (!TakeToken(rest, "device.attributes[") || TakeString(rest) != kDriver || !TakeToken(rest, "]."))
    return std::nullopt;
  Selector selector{.match = Selector::Match::kExactModel};
  if (TakeToken(rest, kUuid)) {
    selector.match = Selector::Match::kExactUuid;
  } else if (!TakeToken(rest, kModel)) {
    return std::nullopt;
  }
  selector.avoids = TakeToken(rest, "!=");
  const bool is_list = !selector.avoids && !TakeToken(rest, "==");
  if (is_list && (!TakeToken(rest, "in") || !TakeToken(rest, "["))) return std::nullopt;
  while (selector.values.empty() || (is_list && TakeToken(rest, ","))) {
    std::optional<std::string> value = TakeString(rest);
    if (!value) return std::nullopt;
    selector.values.push_back(std::move(*value));
  }
  if ((is_list && !TakeToken(rest, "]")) || !absl::StripAsciiWhitespace(rest).empty()) return std::nullopt;
  return selector;
}

}  // namespace gpuslice::dra

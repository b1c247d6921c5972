#include "base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <unicode/uchar.h>
#include <unicode/utext.h>

#include <algorithm>
#include <charconv>

namespace gpuslice {

std::string Printable(std::string_view text) {
  return WithControlsReplaced(text, [](char32_t) { return std::string(" "); });
}

std::string WithControlsReplaced(std::string_view text, std::string (*replace)(char32_t control)) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) return std::string(text);
  constexpr std::uint32_t kControls = U_GC_CC_MASK | U_GC_CF_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK;
  UErrorCode status = U_ZERO_ERROR;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size follows.
  const icu::LocalUTextPointer characters(utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
  std::string safe;
  for (std::size_t start = 0; start < text.size() && U_SUCCESS(status) != 0;) {
    const UChar32 c = utext_next32(characters.getAlias());
    const auto end = static_cast<std::size_t>(utext_getNativeIndex(characters.getAlias()));
    const std::string_view bytes = text.substr(start, end - start);
    start = end;
    if (c == 0xFFFD && bytes != "\uFFFD") {
      safe += '?';
    } else if ((U_GET_GC_MASK(c) & kControls) != 0 ||
               u_hasBinaryProperty(c, UCHAR_DEFAULT_IGNORABLE_CODE_POINT) != 0) {
      safe += replace(static_cast<char32_t>(c));
    } else {
      safe += bytes;
    }
  }
  return safe;
}

std::string Shorten(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return std::string(text);
  while (limit > 0 && (static_cast<unsigned char>(text[limit]) & 0xC0) == 0x80) --limit;
  return std::string(text.substr(0, limit)) + "...";
}

std::string ShellWord(std::string_view text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) || std::string_view("-._/:=@").contains(c);
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

std::string Counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string ShortDuration(std::int64_t seconds) {
  const auto in = [&](std::int64_t unit, const char* letter) {
    return std::to_string(seconds / unit) + letter;
  };
  if (seconds < 120) return in(1, "s");
  if (seconds < 3600) return in(60, "m");
  if (seconds >= std::int64_t{48} * 3600) return in(std::int64_t{24} * 3600, "d");
  const std::int64_t minutes = seconds / 60 % 60;
  return in(3600, "h") + (minutes > 0 ? std::to_string(minutes) + "m" : "");
}

std::string FirstFew(const std::vector<std::string>& names, std::size_t most) {
  if (names.size() <= most) return Join(names, ", ");
  const auto end = names.begin() + static_cast<std::ptrdiff_t>(most);
  return fmt::format("{} and {} more", absl::StrJoin(names.begin(), end, ", "), names.size() - most);
}

std::optional<std::int64_t> ParseInteger(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::string_view Trim(std::string_view text) { return absl::StripAsciiWhitespace(text); }

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (const std::string_view piece : absl::StrSplit(text, separator, absl::SkipWhitespace())) {
    pieces.emplace_back(Trim(piece));
  }
  return pieces;
}

std::vector<std::string> SplitList(std::string_view text) {
  std::string list(text);
  std::ranges::replace_if(list, [](char c) { return c == ';' || c == '\n' || c == '\r'; }, ',');
  return Split(list, ',');
}

std::vector<std::string> SplitWords(std::string_view text) {
  return SplitList(absl::StrReplaceAll(text, {{" ", ","}, {"\t", ","}}));
}

std::string Join(const std::vector<std::string>& pieces, std::string_view separator) {
  return absl::StrJoin(pieces, separator);
}

std::string Lowercase(std::string_view text) { return absl::AsciiStrToLower(text); }

bool EqualsIgnoreCase(std::string_view a, std::string_view b) { return absl::EqualsIgnoreCase(a, b); }

}  // namespace gpuslice

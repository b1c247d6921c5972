#include "base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <charconv>
#include <format>

namespace gpuslice {

std::string Printable(std::string_view text) {
  std::string safe;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are controls too, and terminals obey some of them.
    const bool wide_control =
        byte == 0xC2 && i + 1 < text.size() && (static_cast<unsigned char>(text[i + 1]) & 0xE0) == 0x80;
    safe += wide_control || absl::ascii_iscntrl(byte) ? ' ' : text[i];
    i += wide_control ? 1 : 0;
  }
  return safe;
}

std::string Shorten(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return std::string(text);
  while (limit > 0 && (static_cast<unsigned char>(text[limit]) & 0xC0) == 0x80) --limit;
  return std::string(text.substr(0, limit)) + "...";
}

std::string UrlEncode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (absl::ascii_isalnum(byte) || std::string_view("-._~").contains(c)) {
      encoded += c;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", byte);
    }
  }
  return encoded;
}

std::string HostInUrl(const std::string& address) {
  return address.contains(':') ? "[" + address + "]" : address;
}

std::string QueryValue(std::string_view query, std::string_view name) {
  for (std::string_view entry : absl::StrSplit(query, '&')) {
    if (!absl::ConsumePrefix(&entry, name) || !absl::ConsumePrefix(&entry, "=")) continue;
    std::string value;
    while (!entry.empty()) {
      std::string byte;
      const bool is_escape =
          entry.size() >= 3 && entry[0] == '%' && absl::HexStringToBytes(entry.substr(1, 2), &byte);
      if (!is_escape) byte = entry[0] == '+' ? ' ' : entry[0];
      value += byte;
      entry.remove_prefix(is_escape ? 3 : 1);
    }
    return value;
  }
  return "";
}

std::string ShellWord(std::string_view text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) || std::string_view("-._/:=@").contains(c);
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

std::string Counted(std::size_t count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string FirstFew(const std::vector<std::string>& names, std::size_t most) {
  if (names.size() <= most) return Join(names, ", ");
  const auto end = names.begin() + static_cast<std::ptrdiff_t>(most);
  return std::format("{} and {} more", absl::StrJoin(names.begin(), end, ", "), names.size() - most);
}

std::optional<std::int64_t> ParseInteger(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::string_view Trim(std::string_view text) {
  return absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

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

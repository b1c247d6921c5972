#include "base/json.h"

#include <boost/json/serialize.hpp>
#include <fmt/format.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace gpuslice {
namespace {

std::string AsJsonEscape(char32_t control) {
  const icu::UnicodeString units(static_cast<UChar32>(control));
  std::string text;
  for (std::int32_t i = 0; i < units.length(); ++i) text += fmt::format("\\u{:04x}", int{units[i]});
  return text;
}

// Boost.JSON has no indentation, and writes a fraction only with an exponent.
class JsonPrinter {
 public:
  explicit JsonPrinter(bool indents) : indents_(indents) {}

  std::string Print(const Json& value) && {
    Add(value, 0);
    return std::move(text_);
  }

 private:
  void Add(const Json& value, std::size_t depth) {  // NOLINT(misc-no-recursion): our own few levels.
    if (value.is_double() && std::isfinite(value.get_double())) {
      text_ += fmt::format("{}", value.get_double());
      return;
    }
    if (ItemsOf(value).empty() && MembersOf(value).empty()) {
      text_ += WithControlsReplaced(ToText(value), AsJsonEscape);
      return;
    }
    char before = value.is_array() ? '[' : '{';
    for (const Json& item : ItemsOf(value)) {
      Break(std::exchange(before, ','), depth + 1);
      Add(item, depth + 1);
    }
    for (const auto& member : MembersOf(value)) {
      Break(std::exchange(before, ','), depth + 1);
      Add(Json(member.key()), depth + 1);
      text_ += indents_ ? ": " : ":";
      Add(member.value(), depth + 1);
    }
    NewLine(depth);
    text_ += value.is_array() ? ']' : '}';
  }

  void Break(char after, std::size_t depth) {
    text_ += after;
    NewLine(depth);
  }

  void NewLine(std::size_t depth) {
    if (indents_) text_ += '\n' + std::string(4 * depth, ' ');
  }

  bool indents_;
  std::string text_;
};

}  // namespace

Json Detached(const Json& value) {
  Json copy;
  copy = value;  // An assignment keeps the target's own memory.
  return copy;
}

std::string ToText(const Json& value) { return boost::json::serialize(value); }

std::string ToPrintableText(const Json& value) { return JsonPrinter(/*indents=*/false).Print(value); }

std::string ToIndentedText(const Json& value) { return JsonPrinter(/*indents=*/true).Print(value) + '\n'; }

void AppendQuoted(std::string& json, std::string_view text) {
  const auto needs_escape = [](char c) {
    return static_cast<unsigned char>(c) < ' ' || c == '"' || c == '\\';
  };
  if (std::ranges::any_of(text, needs_escape)) {
    json += boost::json::serialize(boost::json::string_view(text));
    return;
  }
  json += '"';
  json += text;
  json += '"';
}

const Json& At(const Json& value, std::string_view key) {
  static const Json kNull;
  const JsonObject* object = value.if_object();
  const Json* member = object != nullptr ? object->if_contains(key) : nullptr;
  return member != nullptr ? *member : kNull;
}

const Json& AtAnyCase(const Json& value, std::string_view key) {
  for (const auto& member : MembersOf(value)) {
    if (EqualsIgnoreCase(member.key(), key)) return member.value();
  }
  return At(value, key);
}

std::string_view TextOf(const Json& value) {
  return value.is_string() ? std::string_view(value.get_string()) : std::string_view();
}

std::optional<std::int64_t> IntegerOf(const Json& value) {
  return value.is_int64() ? std::optional(value.get_int64()) : std::nullopt;
}

std::span<const Json> ItemsOf(const Json& value) {
  if (!value.is_array()) return {};
  return {value.get_array().begin(), value.get_array().end()};
}

std::span<const boost::json::key_value_pair> MembersOf(const Json& value) {
  if (!value.is_object()) return {};
  return {value.get_object().begin(), value.get_object().end()};
}

}  // namespace gpuslice

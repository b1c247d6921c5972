#include "base/json.h"

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include <algorithm>
#include <format>

#include "base/text.h"

namespace gpuslice {
namespace {

// Copies the JSON string that starts at `start`, and returns the position of its closing quote.
std::size_t AppendSafeString(std::string& text, const std::string& json, std::size_t start) {
  text += '"';
  std::size_t i = start + 1;
  for (; json[i] != '"'; ++i) {
    const auto next = static_cast<unsigned char>(json[i + 1]);
    if (json[i] == '\xC2' && (next & 0xE0) == 0x80) {
      text += std::format("\\u{:04x}", next);
      ++i;
    } else {
      if (json[i] == '\\') text += json[i++];
      text += json[i];
    }
  }
  text += '"';
  return i;
}

}  // namespace

Result<Json> ParseJson(std::string_view text) {
  boost::json::parse_options options;
  options.max_depth = 128;
  boost::system::error_code error;
  Json value = boost::json::parse(
      text, error, boost::json::make_shared_resource<boost::json::monotonic_resource>(), options);
  if (error == boost::json::error::too_deep) return TooLargeError("nested deeper than the limit of 128");
  if (error) return InvalidError("not valid JSON (" + error.message() + ")");
  return value;
}

Result<Json> ParseRequestJson(std::string_view text) {
  constexpr std::ptrdiff_t kMostValues = 16'000'000;
  const auto starts_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (std::ssize(text) > kMostValues && std::ranges::count_if(text, starts_value) > kMostValues)
    return TooLargeError("over the limit of 16 million values");
  return ParseJson(text);
}

std::string WithListsEmptied(std::string text, std::string_view key) {
  const std::size_t start = text.find('"' + std::string(key) + "\":{");
  if (start == std::string::npos) return text;
  std::size_t kept = start;
  std::size_t next = start;
  int lists = 0;
  bool in_string = false;
  for (bool escaped = false; next < text.size() && (in_string || lists > 0 || text[next] != '}'); ++next) {
    const char c = text[next];
    if (!in_string && c == ']') --lists;
    if (lists == 0) text[kept++] = c;
    if (!in_string && c == '[') ++lists;
    if (c == '"' && !escaped) in_string = !in_string;
    escaped = c == '\\' && !escaped;
  }
  text.erase(kept, next - kept);
  return text;
}

Json Detached(const Json& value) {
  Json copy;
  copy = value;  // An assignment keeps the target's own memory.
  return copy;
}

std::string ToText(const Json& value) { return boost::json::serialize(value); }

std::string ToIndentedText(const Json& value) {
  const std::string compact = ToText(value);
  std::string text;
  std::size_t depth = 0;
  const auto new_line = [&] { text += '\n' + std::string(4 * depth, ' '); };
  for (std::size_t i = 0; i < compact.size(); ++i) {
    const char c = compact[i];
    if (c == '"') {
      i = AppendSafeString(text, compact, i);
    } else if ((c == '{' || c == '[') && compact[i + 1] != '}' && compact[i + 1] != ']') {
      text += c;
      ++depth;
      new_line();
    } else if ((c == '}' || c == ']') && compact[i - 1] != '{' && compact[i - 1] != '[') {
      --depth;
      new_line();
      text += c;
    } else {
      text += c;
      if (c == ':') text += ' ';
      if (c == ',') new_line();
    }
  }
  return text + '\n';
}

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

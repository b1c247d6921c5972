#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <boost/json/value.hpp>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

// Reading JSON that others wrote. Nothing here throws: what is missing or of another type reads as empty.
namespace gpuslice {

using Json = boost::json::value;
using JsonObject = boost::json::object;
using JsonArray = boost::json::array;

// Refuses nesting deeper than 128. The whole document is freed at once, when the last copy of any part
// of it goes, so copy strings out of it rather than keep values.
Result<Json> ParseJson(std::string_view text);

// The same for a request's body. A value costs many times its text, so it also refuses more than 16 million.
Result<Json> ParseRequestJson(std::string_view text);

// As ParseJson, but each list under a member named `key` is left empty, so its items take no memory.
Result<Json> ParseJsonWithoutLists(std::string_view text, std::string_view key);

// A copy that does not keep its document's memory alive.
Json Detached(const Json& value);

std::string ToText(const Json& value);

// For people too: 96.5 is not written as 9.65E1, and the characters that Printable removes are escaped.
std::string ToPrintableText(const Json& value);

// The same, indented as kubectl prints it.
std::string ToIndentedText(const Json& value);

// Appends `text` as a JSON string, for a reply that is too large to build as a document first.
void AppendQuoted(std::string& json, std::string_view text);

// The member `key`, or null.
const Json& At(const Json& value, std::string_view key);

template <class... Keys>
const Json& At(const Json& value, std::string_view first, std::string_view second, const Keys&... rest) {
  const Json* found = &At(At(value, first), second);
  ((found = &At(*found, rest)), ...);
  return *found;
}

// The same, for a key in any letter case, as Go's decoder matches them.
const Json& AtAnyCase(const Json& value, std::string_view key);

std::string_view TextOf(const Json& value);
std::optional<std::int64_t> IntegerOf(const Json& value);
std::span<const Json> ItemsOf(const Json& value);
std::span<const boost::json::key_value_pair> MembersOf(const Json& value);

template <class... Keys>
std::string TextAt(const Json& value, const Keys&... keys) {
  return std::string(TextOf(At(value, keys...)));
}

}  // namespace gpuslice

#include "base/yaml.h"

#include <absl/strings/str_replace.h>
#include <yaml-cpp/yaml.h>

#include "base/text.h"

namespace gpuslice {
namespace {

constexpr int kMostDepth = 32;

class Converter {
 public:
  // NOLINTBEGIN(misc-no-recursion): bounded by kMostDepth.
  Json Convert(const YAML::Node& node, int depth) {
    if (depth > kMostDepth) throw YAML::Exception(node.Mark(), "it is nested more than 32 deep");
    Spend(node, 64 + (node.IsScalar() ? node.Scalar().size() : 0));
    if (node.IsScalar()) return boost::json::string(node.Scalar());
    if (node.IsMap()) return ConvertMap(node, depth);
    if (!node.IsSequence()) return nullptr;
    JsonArray items;
    for (const YAML::Node& item : node) items.push_back(Convert(item, depth + 1));
    return items;
  }

 private:
  JsonObject ConvertMap(const YAML::Node& node, int depth) {
    JsonObject object;
    for (const auto& entry : node) {
      Spend(node, entry.first.Scalar().size());
      Json value = Convert(entry.second, depth + 1);
      if (entry.first.Scalar() != "<<") {
        object[entry.first.Scalar()] = std::move(value);
        continue;
      }
      for (const Json& merged : value.is_array() ? ItemsOf(value) : std::span<const Json>(&value, 1)) {
        for (const auto& member : MembersOf(merged)) object.emplace(member.key(), member.value());
      }
    }
    return object;
  }
  // NOLINTEND(misc-no-recursion)

  // A few lines of aliases can stand for gigabytes.
  void Spend(const YAML::Node& node, std::size_t bytes) {
    spent_ += bytes;
    if (spent_ > std::size_t{64} << 20) {
      throw YAML::Exception(node.Mark(), "its aliases expand to more than 64 MiB");
    }
  }

  std::size_t spent_ = 0;
};

// YAML lets a CR alone end a line, but yaml-cpp does not. UTF-16, which has zero bytes, is left as it is.
std::string WithLineFeeds(const std::string& text) {
  return text.contains('\0') ? text : absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
}

void Emit(YAML::Emitter& out, const Json& value) {  // NOLINT(misc-no-recursion): our own few levels.
  if (value.is_string()) {
    out << YAML::DoubleQuoted << std::string(TextOf(value));
  } else if (value.is_array()) {
    out << (ItemsOf(value).empty() ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
    for (const Json& item : ItemsOf(value)) Emit(out, item);
    out << YAML::EndSeq;
  } else if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& member : MembersOf(value))
      Emit(out << YAML::Key << std::string(member.key()) << YAML::Value, member.value());
    out << YAML::EndMap;
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << ToText(value);
  }
}

}  // namespace

std::string ToYaml(const Json& value) {
  YAML::Emitter out;
  Emit(out, value);
  return std::string(out.c_str()) + "\n";
}

Result<Json> ParseYaml(const std::string& text) {
  return ParseYamlDocuments(text).transform(
      [](std::vector<Json> documents) { return documents.empty() ? Json() : std::move(documents.front()); });
}

Result<std::vector<Json>> ParseYamlDocuments(const std::string& text) {
  std::vector<Json> documents;
  // JSON is YAML too, but yaml-cpp refuses the way that it escapes characters past U+FFFF.
  if (auto json = ParseJson(Trim(text))) {
    documents.push_back(std::move(*json));
    return documents;
  }
  try {
    Converter converter;
    for (const YAML::Node& document : YAML::LoadAll(WithLineFeeds(text))) {
      if (!document.IsNull()) documents.push_back(converter.Convert(document, 0));
    }
    return documents;
  } catch (const YAML::Exception& error) {
    return InvalidError("line " + std::to_string(error.mark.line + 1) + ": " + error.msg);
  }
}

}  // namespace gpuslice

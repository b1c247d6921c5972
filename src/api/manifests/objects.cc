#include "api/manifests/objects.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "api/fields/fields.h"
#include "base/encoding.h"
#include "base/text.h"
#include "base/yaml.h"

namespace gpuslice::manifests {
namespace {

using UseObject = std::function<Result<>(Object)>;

// `from` has what the document says of it, and the kind that its list's items have.
Object ObjectOf(const std::string& path, std::size_t line, Json json, Object from) {
  Object object = std::move(from);
  object.json = std::move(json);
  const Json& metadata = At(object.json, "metadata");
  object.api_version = Shorten(FirstOf({TextAt(object.json, "apiVersion"), object.api_version}), 253);
  object.kind = Shorten(FirstOf({TextAt(object.json, "kind"), object.kind}), 63);
  object.name =
      Shorten(FirstOf({TextAt(metadata, "name"), TextAt(metadata, "generateName"), "unnamed"}), 253);
  object.ns = Shorten(TextAt(metadata, "namespace"), 63);
  object.place = fmt::format("{}, {} {}: ", path, object.kind, object.name);
  if (object.kind.empty()) {
    object.mistake = InvalidError(fmt::format("{} has an object with no kind, from line {}", path, line),
                                  "give each one, as in kind: Pod")
                         .error();
  }
  return object;
}

// NOLINTNEXTLINE(misc-no-recursion): the parser has limited the depth.
Result<> OpenLists(const std::string& path, std::size_t line, Json json, Object from, const UseObject& use) {
  const std::string kind = TextAt(json, "kind");
  const bool is_list = kind == "List" || (kind.ends_with("List") && At(json, "items").is_array());
  if (!is_list && !json.is_array()) return use(ObjectOf(path, line, std::move(json), std::move(from)));
  if (is_list && kind != "List") {
    from.kind = absl::StripSuffix(kind, "List");
    from.api_version = TextAt(json, "apiVersion");
  }
  JsonArray* items = (is_list ? json.get_object()["items"] : json).if_array();
  if (items == nullptr) return {};
  for (Json& item : *items) {
    if (Result<> used = OpenLists(path, line, std::move(item), from, use); !used) return used;
    from.notes.clear();
  }
  return {};
}

Result<> OpenDocument(const std::string& path, YamlDocument document, const UseObject& use) {
  if (!document.value)
    return use({.mistake = document.value.error().Within(path + ", ", "mend the YAML there")});
  Object from;
  for (const auto& [key, line, is_outermost] : document.repeated_keys) {
    const std::string repeat =
        fmt::format("{}, line {}: {} is given a second time", path, line, Shorten(key, 63));
    if (is_outermost) {
      return use({.mistake = InvalidError(repeat + ", which would hide the first",
                                          "put a line with --- between two objects, or keep one")
                                 .error()});
    }
    from.notes.push_back(repeat + ", and only that value counts");
  }
  return OpenLists(path, document.line, std::move(*document.value), std::move(from), use);
}

}  // namespace

std::string Object::Group() const {
  return api_version.contains('/') ? api_version.substr(0, api_version.find('/')) : "";
}

// A CustomResourceDefinition's group must have a dot. OpenShift's and Knative's do.
bool Object::IsBuiltIn() const {
  const std::string group = Group();
  return !group.contains('.') || group.ends_with(".k8s.io");
}

Result<std::string> ReadInput(const std::string& path) {
  constexpr std::size_t kMostMebibytes = 64;
  return ReadTextFile(path == "-" ? "/dev/stdin" : path, kMostMebibytes);
}

bool AreManifests(std::string_view text) {
  bool is_first = true;
  for (std::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    line = Trim(absl::StripPrefix(Trim(line), "---"));
    if (line.empty() || line == "[" || line.starts_with('#') || line.starts_with('%')) continue;
    line = Trim(absl::StripPrefix(absl::StripPrefix(line, "- "), "["));
    if (std::exchange(is_first, false) && line.starts_with('{')) return true;
    for (const char* key : {"apiVersion", "kind"}) {
      const std::string_view unquoted = absl::StripPrefix(line, "\"");
      if (!unquoted.starts_with(key)) continue;
      if (Trim(absl::StripPrefix(absl::StripPrefix(unquoted, key), "\"")).starts_with(':')) return true;
    }
  }
  return false;
}

Result<> ForEachObject(const std::string& path, std::string_view text, bool has_types, const UseObject& use) {
  // As deep as JSON, since the schemas in CustomResourceDefinitions are.
  return ForEachYamlDocument(text, {.has_types = has_types, .most_depth = 128}, [&](YamlDocument document) {
    return OpenDocument(path, std::move(document), use);
  });
}

}  // namespace gpuslice::manifests

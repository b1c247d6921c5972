#pragma once

#include <functional>
#include <vector>

#include "base/json.h"

// Files of Kubernetes objects, as people write them and as kubectl prints them.
namespace gpuslice::manifests {

struct Object {
  Json json;
  std::string api_version;  // Empty where it gives none.
  std::string kind;
  std::string name;  // Else its generateName, else "unnamed".
  std::string ns;
  std::string place;             // Starts a message about it, as in "a.yaml, Pod p: ".
  std::optional<Error> mistake;  // Why it cannot be read, with its place.
  std::vector<std::string> notes;

  [[nodiscard]] std::string Group() const;  // Empty for the core group.
  // Whether Kubernetes itself defines its kind. One with no apiVersion is taken to be of those.
  [[nodiscard]] bool IsBuiltIn() const;
  [[nodiscard]] bool Is(std::string_view built_in_kind) const { return kind == built_in_kind && IsBuiltIn(); }
};

// A file that a person saved, as UTF-8. "-" is standard input.
Result<std::string> ReadInput(const std::string& path);

// Whether it is YAML or JSON objects, and not a table.
bool AreManifests(std::string_view text);

// Each object of the file, with lists opened, until `use` fails. A part that is no object comes as one with a
// mistake. `has_types` is as in YamlOptions.
Result<> ForEachObject(const std::string& path, std::string_view text, bool has_types,
                       const std::function<Result<>(Object)>& use);

}  // namespace gpuslice::manifests

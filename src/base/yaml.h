#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"

// YAML in UTF-8, with aliases and merge keys expanded. A document in JSON is read as ParseJson does. Aliases
// may add up to 64 MiB.
namespace gpuslice {

struct YamlOptions {
  bool has_types = false;  // As kubectl reads them: 2 is a number and yes a boolean. Else each is a string.
  std::size_t most_depth = 32;
};

struct YamlDocument {
  struct RepeatedKey {
    std::string key;
    std::size_t line = 0;
    bool is_outermost = false;
  };

  Result<Json> value;  // Its error starts with a line's number.
  std::size_t line = 1;
  std::vector<RepeatedKey> repeated_keys;  // The first few. The later value is the one that counts.
};

// Each document that is not empty, until `use` fails. A mistake in one does not keep the next from being
// read.
Result<> ForEachYamlDocument(std::string_view text, const YamlOptions& options,
                             const std::function<Result<>(YamlDocument)>& use);

// All of them, with the default options, or the first mistake.
Result<std::vector<Json>> ParseYamlDocuments(std::string_view text);

// The first of those, or null.
Result<Json> ParseYaml(std::string_view text);

// Every string is quoted, so none can be read back as a number or a boolean. The characters that Printable
// removes are escaped.
std::string ToYaml(const Json& value);

}  // namespace gpuslice

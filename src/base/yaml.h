#pragma once

#include <string>
#include <vector>

#include "base/json.h"

namespace gpuslice {

// Reads the first document that is not empty, with aliases and merge keys expanded and every scalar a string.
// Refuses nesting deeper than 32, and more than 64 MiB after expansion. JSON is read as ParseJson does.
Result<Json> ParseYaml(const std::string& text);

// The same for every such document.
Result<std::vector<Json>> ParseYamlDocuments(const std::string& text);

// Every string is quoted, so none can be read back as a number or a boolean.
std::string ToYaml(const Json& value);

}  // namespace gpuslice

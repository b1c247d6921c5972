#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/json.h"
#include "model/request.h"

// The parts of Kubernetes objects that every spelling reads.
namespace gpuslice {

using TextMap = std::map<std::string, std::string>;

// What one spelling reads from one container.
struct ContainerReading {
  std::optional<ContainerRequest> request;  // None if it asks for nothing in that spelling.
  std::string flaw;                         // Continues the sentence "container NAME ...".
};

// A resource list's entry, or none. One that is not a quantity reads as the largest, so it never books too
// little.
std::optional<std::int64_t> QuantityAt(const Json& resources, std::string_view name);

// A container's amount of an extended resource, whose limit and request are always equal.
std::optional<std::int64_t> LimitOf(const Json& container, std::string_view resource);

// An object's annotation, or none.
std::optional<std::string_view> AnnotationOf(const Json& object, std::string_view key);

JsonObject ToJson(const TextMap& entries);

}  // namespace gpuslice

#include "dialect/fields.h"

#include <limits>

#include "model/quantity.h"

namespace gpuslice {

std::optional<std::int64_t> QuantityAt(const Json& resources, std::string_view name) {
  const Json& quantity = At(resources, name);
  if (quantity.is_null()) return std::nullopt;
  const auto parsed =
      quantity.is_string() ? ParseQuantity(TextOf(quantity)) : ParseQuantity(ToText(quantity));
  return parsed.value_or(std::numeric_limits<std::int64_t>::max());
}

std::optional<std::int64_t> LimitOf(const Json& container, std::string_view resource) {
  const auto limit = QuantityAt(At(container, "resources", "limits"), resource);
  return limit ? limit : QuantityAt(At(container, "resources", "requests"), resource);
}

std::optional<std::string_view> AnnotationOf(const Json& object, std::string_view key) {
  const Json& value = At(object, "metadata", "annotations", key);
  return value.is_string() ? std::optional(TextOf(value)) : std::nullopt;
}

JsonObject ToJson(const TextMap& entries) {
  JsonObject object;
  for (const auto& [key, value] : entries) object[key] = value;
  return object;
}

}  // namespace gpuslice

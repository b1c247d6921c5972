#include "api/fields/fields.h"

#include <fmt/format.h>

#include <limits>

#include "base/text.h"
#include "model/quantity.h"

namespace gpuslice {

std::optional<std::int64_t> QuantityAt(const Json& resources, std::string_view name) {
  const Json& quantity = At(resources, name);
  if (quantity.is_null()) return std::nullopt;
  const auto parsed =
      quantity.is_string() ? ParseQuantity(TextOf(quantity)) : ParseQuantity(ToText(quantity));
  return parsed.value_or(std::numeric_limits<std::int64_t>::max());
}

std::string ToQuantity(Bytes size) {
  const bool is_whole = size > Bytes() && size.count() % MiB(1).count() == 0;
  return is_whole ? std::to_string(WholeUnits(size, MemoryUnit::kMiB)) + "Mi" : std::to_string(size.count());
}

std::optional<std::int64_t> LimitOf(const Json& container, std::string_view resource) {
  const auto limit = QuantityAt(At(container, "resources", "limits"), resource);
  return limit ? limit : QuantityAt(At(container, "resources", "requests"), resource);
}

std::vector<const Json*> ContainersOf(const Json& pod) {
  std::vector<const Json*> containers;
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : ItemsOf(At(pod, "spec", list))) containers.push_back(&container);
  }
  return containers;
}

std::string AboutContainer(std::string_view name, std::string_view rest) {
  return fmt::format("container {} {}", Printable(Shorten(name, 63)), rest);
}

Flaw AboutContainer(std::string_view name, const Flaw& flaw) {
  const Advice advice = flaw.advice();
  return Flaw(AboutContainer(name, advice.cause), advice.remedy);
}

std::string ContainerPath(std::size_t slot, std::size_t init_containers) {
  return slot < init_containers ? fmt::format("/spec/initContainers/{}", slot)
                                : fmt::format("/spec/containers/{}", slot - init_containers);
}

Json& ContainerAt(Json& pod, std::size_t slot) {
  return pod.at_pointer(ContainerPath(slot, ItemsOf(At(pod, "spec", "initContainers")).size()));
}

void ChangeResources(Json& container, const std::function<void(JsonObject&)>& change) {
  JsonObject& resources = container.at("resources").as_object();
  for (const char* name : {"limits", "requests"}) {
    Json& list = resources[name];
    change(list.is_object() ? list.get_object() : list.emplace_object());
  }
}

std::optional<std::string_view> AnnotationOf(const Json& object, std::string_view key) {
  const Json& value = At(object, "metadata", "annotations", key);
  return value.is_string() ? std::optional(TextOf(value)) : std::nullopt;
}

const Json& ConditionOf(const Json& object, std::string_view type) {
  static const Json kNone;
  for (const Json& condition : ItemsOf(At(object, "status", "conditions"))) {
    if (TextOf(At(condition, "type")) == type) return condition;
  }
  return kNone;
}

JsonObject ToJson(const TextMap& entries) {
  JsonObject object;
  for (const auto& [key, value] : entries) object[key] = value;
  return object;
}

TextMap ToTextMap(const Json& object) {
  TextMap entries;
  for (const auto& member : MembersOf(object)) entries[member.key()] = TextOf(member.value());
  return entries;
}

std::string ValueOf(const TextMap& map, const std::string& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : "";
}

std::vector<std::size_t> ContainersIn(const Request& request, Spelling spelling) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < request.containers.size(); ++i) {
    if (request.containers[i].spelling == spelling) positions.push_back(i);
  }
  return positions;
}

Flaw FlawOfMebibytes(std::string_view resource, std::int64_t amount) {
  if (!IsSizeNotCount(amount)) return {};
  return Flaw(
      fmt::format("asks for {} of {}, which is a plain count of MiB with no suffix", amount, resource),
      fmt::format(R"(write "{}: {}")", resource, UnitsToHold(Bytes(amount), MemoryUnit::kMiB)));
}

Flaw FlawOfPercentage(std::string_view resource, std::int64_t amount) {
  if (amount <= 100) return {};
  return Flaw(fmt::format("asks for over 100 of {}, which is a percentage of each card", resource),
              "ask for 1 to 100");
}

Flaw FlawOfMissingCount(std::string_view count) {
  return Flaw("would start with no card",
              fmt::format(R"(add the line "{}: 1" to its resources.limits)", count));
}

std::string FirstOf(std::initializer_list<std::string> texts) {
  const auto* found = std::ranges::find_if_not(texts, [](const std::string& text) { return text.empty(); });
  return found != texts.end() ? *found : "";
}

}  // namespace gpuslice

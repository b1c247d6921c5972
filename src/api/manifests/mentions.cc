#include "api/manifests/mentions.h"

#include <fmt/format.h>

#include <array>

#include "api/fields/fields.h"
#include "api/resource_names.h"
#include "base/text.h"

namespace gpuslice::manifests {
namespace {

constexpr auto kOnlyNaming = std::to_array<std::string_view>(
    {"affinity", "annotations", "args", "command", "env", "labels", "managedFields", "matchLabels",
     "nodeSelector", "selector", "status", "tolerations"});

// Also in a document that a ConfigMap or a chart's values hold as text.
bool TextNamesGpu(std::string_view text) {
  const auto is_in_it = [&](std::string_view name) { return text.contains(name); };
  constexpr auto kOfOtherPlugins =
      std::to_array<std::string_view>({".com/gpu", "nvidia.com/mig-", "gpu.nvidia.com"});
  return std::ranges::any_of(GpuResources(), is_in_it, &GpuResource::name) ||
         std::ranges::any_of(kOfOtherPlugins, is_in_it);
}

// A controller's own word for a number of cards, such as gpu, numGPUs or gpu_count.
bool CountsGpus(std::string_view key, const Json& value) {
  const bool is_count = (value.is_string() ? ParseInteger(TextOf(value)) : IntegerOf(value)) > 0;
  return is_count && Lowercase(key).contains("gpu");
}

// NOLINTNEXTLINE(misc-no-recursion): the parser has limited the depth.
std::optional<std::string> PathOfMention(const Json& value, const std::set<const Json*>& skipped) {
  if (skipped.contains(&value)) return std::nullopt;
  if (TextNamesGpu(TextOf(value))) return "";
  for (const Json& item : ItemsOf(value)) {
    if (const auto rest = PathOfMention(item, skipped))
      return fmt::format("[{}]{}", &item - ItemsOf(value).data(), *rest);
  }
  for (const auto& member : MembersOf(value)) {
    const std::string_view key = member.key();
    if (std::ranges::contains(kOnlyNaming, key)) continue;
    const auto rest = LooksLikeGpuResource(key) || CountsGpus(key, member.value())
                          ? std::optional<std::string>("")
                          : PathOfMention(member.value(), skipped);
    if (rest) return fmt::format(".{}{}", Shorten(key, 63), *rest);
  }
  return std::nullopt;
}

}  // namespace

bool LooksLikeGpuResource(std::string_view name) {
  return name.contains('/') && (IsNameOfSomeGpu(Lowercase(name)) || ResemblesOurDomain(name));
}

std::string FindGpuMention(const Json& value, const std::set<const Json*>& skipped) {
  return Shorten(PathOfMention(value, skipped).value_or(".").erase(0, 1), 200);
}

}  // namespace gpuslice::manifests

#include "dialect/options.h"

#include <array>
#include <format>
#include <utility>

#include "base/text.h"
#include "dialect/records.h"

namespace gpuslice {
namespace {

using Match = Selector::Match;

constexpr const char* kUseType = "nvidia.com/use-gputype";
constexpr const char* kAvoidType = "nvidia.com/nouse-gputype";
constexpr const char* kTotalKey = "gpuslice.io/memory-total";
constexpr auto kModeNames = std::to_array<std::string_view>({"off", "observe", "enforce"});
constexpr std::size_t kMostValues = 256;

struct SelectorOption {
  std::string_view annotation;
  Match match;
  bool avoids;
};

constexpr auto kSelectorOptions = std::to_array<SelectorOption>({
    {.annotation = "gpuslice.io/use-models", .match = Match::kModelWords, .avoids = false},
    {.annotation = "gpuslice.io/avoid-models", .match = Match::kModelWords, .avoids = true},
    {.annotation = "gpuslice.io/use-cards", .match = Match::kUuid, .avoids = false},
    {.annotation = "gpuslice.io/avoid-cards", .match = Match::kUuid, .avoids = true},
    {.annotation = kUseType, .match = Match::kModelText, .avoids = false},
    {.annotation = kAvoidType, .match = Match::kModelText, .avoids = true},
    {.annotation = "nvidia.com/use-gpuuuid", .match = Match::kUuid, .avoids = false},
    {.annotation = "nvidia.com/nouse-gpuuuid", .match = Match::kUuid, .avoids = true},
    {.annotation = "volcano.sh/vgpu-use-gpuuuid", .match = Match::kUuid, .avoids = false},
    {.annotation = "volcano.sh/vgpu-nouse-gpuuuid", .match = Match::kUuid, .avoids = true},
});

// The first that a pod gives wins.
constexpr auto kPolicyOptions = std::to_array<std::pair<std::string_view, Preference Request::*>>({
    {"gpuslice.io/card-policy", &Request::among_cards},
    {"gpuslice.io/node-policy", &Request::among_nodes},
    {"hami.io/gpu-scheduler-policy", &Request::among_cards},
    {"hami.io/node-scheduler-policy", &Request::among_nodes},
    {"volcano.sh/vgpu-podgroup-policy", &Request::among_cards},
});

// Options that are not supported, each with the one value that asks for what happens anyway.
constexpr auto kUnsupportedOptions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"nvidia.com/vgpu-mode", "hami-core"},
    {"volcano.sh/vgpu-mode", "hami-core"},
    {"nvidia.com/numa-bind", "false"},
});

std::vector<std::string> ValuesOf(const Json& pod, std::string_view annotation) {
  return SplitList(AnnotationOf(pod, annotation).value_or(""));
}

void WarnUnsupported(Request& request, std::string_view annotation, std::string_view value,
                     std::string_view supported) {
  constexpr std::size_t kMostWarnings = 16;
  if (request.warnings.size() >= kMostWarnings) return;
  request.warnings.push_back(std::format("{}: {} is not supported and has no effect; use {}", annotation,
                                         Printable(Shorten(value, 40)), supported));
}

void ReadSelectors(const Json& pod, Request& request) {
  const bool use_hides_avoid = Uses(request, Spelling::kVolcanoVgpu) && !ValuesOf(pod, kUseType).empty();
  for (const SelectorOption& option : kSelectorOptions) {
    std::vector<std::string> values = ValuesOf(pod, option.annotation);
    if (values.empty() || (use_hides_avoid && option.annotation == kAvoidType)) continue;
    if (values.size() > kMostValues ||
        std::ranges::any_of(values, [](const auto& value) { return value.size() > 128; })) {
      request.flaw =
          std::format("{} takes up to {} entries of up to 128 characters, with commas between; shorten it",
                      option.annotation, kMostValues);
      continue;
    }
    for (std::string& value : values) {
      // Those systems put this before the model, and users copy it from their node annotations.
      constexpr std::string_view kVendor = "nvidia-";
      if (option.match == Match::kModelText && Lowercase(value).starts_with(kVendor))
        value.erase(0, kVendor.size());
    }
    request.selectors.push_back({.annotation = std::string(option.annotation),
                                 .match = option.match,
                                 .avoids = option.avoids,
                                 .values = std::move(values)});
  }
}

void ReadPolicy(const Json& pod, std::string_view annotation, Preference& preference, Request& request) {
  for (const std::string& typed : ValuesOf(pod, annotation)) {
    const std::string value = Lowercase(typed);
    if (value == "pack" || value == "binpack" || value == "spread") {
      if (preference == Preference::kNone)
        preference = value == "spread" ? Preference::kSpread : Preference::kPack;
    } else if (value == "mutex" && annotation == "hami.io/gpu-scheduler-policy") {
      for (ContainerRequest& container : request.containers) container.sharing = Sharing::kNone;
    } else {
      WarnUnsupported(request, annotation, typed, "binpack or spread");
    }
  }
}

void ReadLimitOptions(const Json& pod, Request& request) {
  const std::string_view wish = AnnotationOf(pod, kMemoryLimitKey).value_or("enforce");
  if (!ParseEnforcement(wish)) WarnUnsupported(request, kMemoryLimitKey, wish, "observe or off");
  const std::string total = Lowercase(Trim(AnnotationOf(pod, kTotalKey).value_or("")));
  const bool chooses_total = total == "share" || total == "card";
  if (!total.empty() && !chooses_total) WarnUnsupported(request, kTotalKey, total, "share or card");
  for (ContainerRequest& container : request.containers) {
    container.wished_enforcement =
        std::min(container.wished_enforcement, ParseEnforcement(wish).value_or(Enforcement::kEnforce));
    if (chooses_total) container.sees_share_as_total = total == "share";
  }
}

void WarnOfUnknownAnnotation(const Json& pod, Request& request) {
  for (const auto& member : MembersOf(At(pod, "metadata", "annotations"))) {
    const std::string_view key = member.key();
    const auto is_key = [&](const auto& option) { return option.first == key; };
    if (!key.starts_with("gpuslice.io/") || key == kPlacementAnnotation || key == kRetryAnnotation ||
        key == kMemoryLimitKey || key == kTotalKey ||
        std::ranges::contains(kSelectorOptions, key, &SelectorOption::annotation) ||
        std::ranges::any_of(kPolicyOptions, is_key)) {
      continue;
    }
    WarnUnsupported(request, Printable(Shorten(key, 80)), TextOf(member.value()),
                    "use-models, avoid-models, use-cards, avoid-cards, card-policy, node-policy, "
                    "memory-limit or memory-total");
  }
}

}  // namespace

std::string ToString(Enforcement mode) { return std::string(kModeNames.at(std::to_underlying(mode))); }

std::optional<Enforcement> ParseEnforcement(std::string_view text) {
  const auto* found = std::ranges::find(kModeNames, Lowercase(Trim(text)));
  if (found == kModeNames.end()) return std::nullopt;
  return static_cast<Enforcement>(found - kModeNames.begin());
}

void ReadOptions(const Json& pod, Request& request) {
  ReadLimitOptions(pod, request);
  ReadSelectors(pod, request);
  for (const auto& [annotation, preference] : kPolicyOptions)
    ReadPolicy(pod, annotation, request.*preference, request);
  for (const auto& [annotation, harmless] : kUnsupportedOptions) {
    for (const std::string& value : ValuesOf(pod, annotation)) {
      if (!EqualsIgnoreCase(value, harmless)) WarnUnsupported(request, annotation, value, harmless);
    }
  }
  WarnOfUnknownAnnotation(pod, request);
}

}  // namespace gpuslice

#include "api/options.h"

#include <fmt/format.h>

#include <array>
#include <ranges>
#include <utility>

#include "api/idle_timeout.h"
#include "api/limiter_place.h"
#include "api/mig.h"
#include "api/mobility.h"
#include "api/resize.h"
#include "base/text.h"

namespace gpuslice {
namespace {

using Match = Selector::Match;

constexpr const char* kUseType = "nvidia.com/use-gputype";
constexpr const char* kAvoidType = "nvidia.com/nouse-gputype";
constexpr const char* kTotalKey = "gpuslice.io/memory-total";
constexpr const char* kLatencyKey = "gpuslice.io/latency";
constexpr const char* kCeilingKey = "gpuslice.io/memory-ceiling";
constexpr const char* kLinksKey = "gpuslice.io/links";
constexpr const char* kNumaBindKey = "nvidia.com/numa-bind";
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
    {kCardPolicyKey, &Request::among_cards},
    {"gpuslice.io/node-policy", &Request::among_nodes},
    {"hami.io/gpu-scheduler-policy", &Request::among_cards},
    {"hami.io/node-scheduler-policy", &Request::among_nodes},
    {"volcano.sh/vgpu-podgroup-policy", &Request::among_cards},
});

std::vector<std::string> ValuesOf(const Json& pod, std::string_view annotation) {
  return SplitList(AnnotationOf(pod, annotation).value_or(""));
}

void WarnOverridden(Request& request, std::string_view annotation, std::string_view by) {
  AddWarning(request, fmt::format("{} has no effect, because {} overrides it; keep one", annotation, by));
}

void ReadSelectors(const Json& pod, Request& request) {
  const bool use_hides_avoid = Uses(request, Spelling::kVolcanoVgpu) && !ValuesOf(pod, kUseType).empty();
  for (const SelectorOption& option : kSelectorOptions) {
    std::vector<std::string> values = ValuesOf(pod, option.annotation);
    if (values.empty()) continue;
    if (use_hides_avoid && option.annotation == kAvoidType) {
      WarnOverridden(request, kAvoidType, kUseType);
      continue;
    }
    if (values.size() > kMostValues ||
        std::ranges::any_of(values, [](const auto& value) { return value.size() > 128; })) {
      request.flaw =
          Flaw(fmt::format("{} takes up to {} entries of up to 128 characters, with commas between",
                           option.annotation, kMostValues),
               "shorten it");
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
      const Preference wished = value == "spread" ? Preference::kSpread : Preference::kPack;
      if (preference == Preference::kNone) preference = wished;
      if (preference != wished)
        WarnOverridden(request, fmt::format("{}: {}", annotation, value), "another policy");
    } else if (value == "mutex" && annotation == "hami.io/gpu-scheduler-policy") {
      for (ContainerRequest& container : request.containers) container.sharing = Sharing::kNone;
    } else if (value == "exclusive" && annotation == kCardPolicyKey) {
      request.is_exclusive = true;
    } else if (value != "topology-aware" || annotation != "hami.io/gpu-scheduler-policy") {  // Every pod is.
      WarnUnsupported(request, annotation, typed,
                      annotation == kCardPolicyKey ? "pack, spread or exclusive" : "pack or spread");
    }
  }
}

void ReadWishedMode(const Json& pod, const char* key, Enforcement ContainerRequest::* mode,
                    Request& request) {
  const std::string_view wish = AnnotationOf(pod, key).value_or("enforce");
  if (!ParseEnforcement(wish)) WarnUnsupported(request, key, wish, "observe or off");
  for (ContainerRequest& container : request.containers)
    container.*mode = std::min(container.*mode, ParseEnforcement(wish).value_or(Enforcement::kEnforce));
}

// For an option with two values. None if it is not given, or has another.
std::optional<bool> ChoiceOf(const Json& pod, const char* key, std::string_view yes, std::string_view no,
                             Request& request) {
  const std::string value = Lowercase(Trim(AnnotationOf(pod, key).value_or("")));
  if (value == yes || value == no) return value == yes;
  if (!value.empty()) WarnUnsupported(request, key, value, fmt::format("{} or {}", yes, no));
  return std::nullopt;
}

// For such an option that sets a flag of every container.
void ReadChoice(const Json& pod, const char* key, std::string_view yes, std::string_view no,
                bool ContainerRequest::* flag, Request& request) {
  const std::optional<bool> choice = ChoiceOf(pod, key, yes, no, request);
  for (ContainerRequest& container : request.containers) container.*flag = choice.value_or(container.*flag);
}

void ReadCeiling(const Json& pod, Request& request) {
  const std::optional<std::string_view> text = AnnotationOf(pod, kCeilingKey);
  if (!text) return;
  request.memory_ceiling = ReadMemoryShare(*text).value_or(Bytes());
  if (request.memory_ceiling == Bytes()) WarnUnsupported(request, kCeilingKey, *text, "a size such as 16Gi");
}

void ReadIdleTimeout(const Json& pod, Request& request) {
  const std::optional<std::string_view> text = AnnotationOf(pod, kIdleTimeoutKey);
  if (!text) return;
  request.idle_timeout = ParseIdleTimeout(*text);
  if (!request.idle_timeout)
    WarnUnsupported(request, kIdleTimeoutKey, *text, "a time with its unit, such as 90m or 2h");
}

}  // namespace

std::string ToString(Enforcement mode) { return std::string(kModeNames.at(std::to_underlying(mode))); }

std::optional<Enforcement> ParseEnforcement(std::string_view text) {
  const auto* found = std::ranges::find(kModeNames, Lowercase(Trim(text)));
  if (found == kModeNames.end()) return std::nullopt;
  return static_cast<Enforcement>(found - kModeNames.begin());
}

void ReadOptions(const Json& pod, Request& request) {
  ReadWishedMode(pod, kMemoryLimitKey, &ContainerRequest::wished_enforcement, request);
  ReadWishedMode(pod, kComputeLimitKey, &ContainerRequest::wished_compute_enforcement, request);
  ReadChoice(pod, kTotalKey, "share", "card", &ContainerRequest::sees_share_as_total, request);
  ReadChoice(pod, kLatencyKey, "critical", "batch", &ContainerRequest::is_latency_critical, request);
  ReadCeiling(pod, request);
  ReadIdleTimeout(pod, request);
  ReadSelectors(pod, request);
  for (const auto& [annotation, preference] : kPolicyOptions)
    ReadPolicy(pod, annotation, request.*preference, request);
  request.needs_nvlink = ChoiceOf(pod, kLinksKey, "required", "preferred", request).value_or(false);
  request.needs_one_numa_node = ChoiceOf(pod, kNumaBindKey, "true", "false", request).value_or(false);
  ReadIsolation(pod, request);
  const auto has_several = [](const ContainerRequest& it) { return it.cards > 1; };
  if (IsIsolated(request) && (request.needs_nvlink || request.needs_one_numa_node) &&
      std::ranges::any_of(request.containers, has_several)) {
    request.flaw = request.flaw.Or(
        Flaw("it asks for linked cards and for MIG instances, which have no links",
             fmt::format("remove {} and {}, or the MIG annotation", kLinksKey, kNumaBindKey)));
  }
}

const std::vector<std::string_view>& OptionAnnotations() {
  static const std::vector<std::string_view> kKeys = [] {
    std::vector<std::string_view> keys = {
        kMemoryLimitKey, kComputeLimitKey,   kLatencyKey,        kTotalKey, kCeilingKey, kResizeAnnotation,
        kIdleTimeoutKey, kPreloadAnnotation, kMovableAnnotation, kLinksKey, kNumaBindKey};
    for (const SelectorOption& option : kSelectorOptions) keys.push_back(option.annotation);
    keys.append_range(std::views::keys(kPolicyOptions));
    keys.append_range(kMigAnnotations);
    return keys;
  }();
  return kKeys;
}

void AddWarning(Request& request, std::string warning) {
  constexpr std::size_t kMostWarnings = 16;
  if (request.warnings.size() < kMostWarnings) request.warnings.push_back(std::move(warning));
}

void WarnUnsupported(Request& request, std::string_view key, std::string_view value,
                     std::string_view supported) {
  AddWarning(request, fmt::format("{}: {} is not supported and has no effect; use {}",
                                  Printable(Shorten(key, 80)), Printable(Shorten(value, 40)), supported));
}

}  // namespace gpuslice

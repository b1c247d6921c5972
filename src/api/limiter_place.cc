#include "api/limiter_place.h"

#include <fmt/format.h>

#include <filesystem>

#include "api/fields/fields.h"
#include "base/text.h"

namespace gpuslice {
namespace {

constexpr const char* kOtherLimiterFolder = "/.gpuslice";

// Each ends in a slash. The kubelet takes a relative path to start at the root.
std::vector<std::string> MountPathsOf(const Json& container) {
  std::vector<std::string> paths;
  for (const auto& [list, key] :
       {std::pair("volumeMounts", "mountPath"), std::pair("volumeDevices", "devicePath")}) {
    for (const Json& mount : ItemsOf(At(container, list)))
      paths.push_back(std::filesystem::path("/./" + TextAt(mount, key) + "/").lexically_normal());
  }
  return paths;
}

}  // namespace

std::string LimiterPlace::Flaw() const {
  if (folder.empty()) {
    return fmt::format(
        "has mounts over both {} and {}, one of which the GPU memory limit needs; mount them elsewhere",
        kUsualLimiterFolder, kOtherLimiterFolder);
  }
  if (!needs_variable || !sets_variable || names_library) return "";
  return fmt::format(
      "mounts over {0} and sets {1}, so the GPU memory limit cannot be loaded; add {2} to its {1}",
      kPreloadPath, kPreloadVariable, Library());
}

LimiterPlace PlaceLimiterIn(const Json& container) {
  const std::vector<std::string> mounts = MountPathsOf(container);
  const auto is_taken = [&](const std::string& path) {
    return std::ranges::any_of(mounts, [within = path + "/"](const std::string& mount) {
      return within.starts_with(mount) || mount.starts_with(within);
    });
  };
  LimiterPlace place{.needs_variable = is_taken(kPreloadPath)};
  if (is_taken(place.folder)) place.folder = is_taken(kOtherLimiterFolder) ? "" : kOtherLimiterFolder;
  for (const Json& variable : ItemsOf(At(container, "env"))) {
    if (TextAt(variable, "name") != kPreloadVariable) continue;
    std::string value = TextAt(variable, "value");
    std::ranges::replace(value, ' ', ':');
    const std::vector<std::string> entries = Split(value, ':');
    place.sets_variable = true;
    // A later entry replaces an earlier one, unless it refers to it.
    place.names_library = std::ranges::contains(entries, place.Library()) ||
                          (place.names_library && std::ranges::contains(entries, "$(LD_PRELOAD)"));
  }
  return place;
}

std::vector<std::string> PreloadsOf(const Json& pod) {
  return SplitWords(AnnotationOf(pod, kPreloadAnnotation).value_or(""));
}

}  // namespace gpuslice

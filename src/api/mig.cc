#include "api/mig.h"

#include <fmt/format.h>

#include <ranges>

#include "api/options.h"
#include "base/text.h"

namespace gpuslice {
namespace {

Flaw UnreadableValue(std::string_view key, std::string_view value, std::string remedy) {
  return Flaw(fmt::format(R"({} is "{}", which gpuslice does not know)", key, Printable(Shorten(value, 60))),
              std::move(remedy));
}

// As NVML names it. NVIDIA's resource names have a dot where that has a plus. Empty if it is no profile.
std::string ProfileNamed(std::string_view typed) {
  std::string name = Lowercase(Trim(typed));
  const std::size_t end = name.find("gb");
  if (end == std::string::npos || !name.contains("g.") || name.size() > 32 ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.+-") != std::string::npos)
    return "";
  if (end + 2 < name.size() && name[end + 2] == '.') name[end + 2] = '+';
  return name;
}

Flaw ReadProfiles(std::string_view text, Request& request) {
  for (const std::string& entry : SplitList(text)) {
    const std::size_t equals = entry.find('=');
    const std::string profile = ProfileNamed(std::string_view(entry).substr(equals + 1));
    if (profile.empty())
      return UnreadableValue(kMigProfileKey, entry, "write a profile such as 3g.40gb, or CONTAINER=3g.40gb");
    bool is_used = false;
    for (ContainerRequest& container : request.containers) {
      if (equals != std::string::npos && Trim(std::string_view(entry).substr(0, equals)) != container.name)
        continue;
      container.mig_profile = InternedText(profile);
      is_used = true;
    }
    if (!is_used) {
      return Flaw(fmt::format(R"({} has "{}", but no container of that name asks for a GPU)", kMigProfileKey,
                              Printable(Shorten(entry, 100))),
                  "correct the name, or give that container gpuslice.io/gpus: 1");
    }
  }
  return {};
}

bool HasMigMode(const Json& pod, Request& request) {
  bool has_it = false;
  for (const char* key : kMigAnnotations | std::views::drop(2)) {
    for (const std::string& value : SplitList(AnnotationOf(pod, key).value_or(""))) {
      if (EqualsIgnoreCase(value, "mig")) {
        has_it = true;
      } else if (!EqualsIgnoreCase(value, "hami-core")) {
        WarnUnsupported(request, key, value, "hami-core or mig");
      }
    }
  }
  return has_it;
}

// Pods that were written for HAMi or for NVIDIA's plugin may ask for several, and get them as they did there.
Flaw CheckCount(const ContainerRequest& container, Request& request) {
  if (container.cards == 1) return {};
  if (container.spelling == Spelling::kGpuslice && container.mig_profile.view().empty()) {
    return AboutContainer(
        container.name,
        Flaw(fmt::format("asks for {} cards with isolation, but CUDA gives a process only one MIG device",
                         container.cards),
             "ask for one card, with all the memory that the container needs"));
  }
  AddWarning(request,
             AboutContainer(container.name, fmt::format("gets {} MIG instances, but a CUDA process may use "
                                                        "only one; choose it with CUDA_VISIBLE_DEVICES",
                                                        container.cards)));
  return {};
}

}  // namespace

void ReadIsolation(const Json& pod, Request& request) {
  const std::string isolation = Lowercase(Trim(AnnotationOf(pod, kIsolationKey).value_or("")));
  const bool is_for_all = HasMigMode(pod, request) || isolation == "mig";
  Flaw flaw = ReadProfiles(AnnotationOf(pod, kMigProfileKey).value_or(""), request);
  if (!isolation.empty() && isolation != "mig" && isolation != "none")
    flaw = UnreadableValue(kIsolationKey, isolation, "write mig or none");
  const auto names_profile = [](const ContainerRequest& it) { return !it.mig_profile.view().empty(); };
  if (is_for_all || std::ranges::any_of(request.containers, names_profile)) {
    request.is_exclusive = true;
    for (ContainerRequest& container : request.containers) {
      container.is_isolated = true;
      container.plain_nvidia = false;  // NVIDIA's own plugin would ignore the annotation.
      flaw = flaw.Or(CheckCount(container, request));
      // One with no name stands for a ResourceClaim, which may be another driver's.
      if (is_for_all || names_profile(container) || container.name.empty()) continue;
      flaw = flaw.Or(AboutContainer(
          container.name,
          Flaw("asks for an ordinary card, and another of the pod's containers for a MIG instance",
               fmt::format("split the pod, or annotate it {}: mig so that each container gets an instance",
                           kIsolationKey))));
    }
  }
  request.flaw = request.flaw.Or(flaw);
}

}  // namespace gpuslice

#include "webhook/mutation/mig_names.h"

#include <fmt/format.h>

#include "api/mig.h"
#include "api/native.h"
#include "api/resource_names.h"
#include "base/text.h"

namespace gpuslice::webhook {
namespace {

std::vector<std::string> MigResourcesOf(const Json& container) {
  std::vector<std::string> names;
  for (const auto& limit : MembersOf(At(container, "resources", "limits"))) {
    if (limit.key().starts_with(kNvidiaMigPrefix) && LimitOf(container, limit.key()) > 0)
      names.emplace_back(limit.key());
  }
  return names;
}

}  // namespace

ChangedPod ReplaceMigNames(Json pod) {
  ChangedPod replaced{.pod = std::move(pod)};
  const std::vector<const Json*> containers = ContainersOf(replaced.pod);
  std::vector<std::string> entries = SplitList(AnnotationOf(replaced.pod, kMigProfileKey).value_or(""));
  const std::size_t given = entries.size();
  for (std::size_t slot = 0; slot < containers.size(); ++slot) {
    const std::vector<std::string> names = MigResourcesOf(*containers[slot]);
    if (names.empty()) continue;
    const std::string container = TextAt(*containers[slot], "name");
    if (names.size() > 1 || std::ranges::any_of(GpuLimitsOf(*containers[slot]),
                                                [](const GpuLimit& it) { return it.amount > 0; })) {
      replaced.refusal =
          AboutContainer(container, fmt::format("asks for {} beside another GPU resource; keep one",
                                                Printable(Shorten(names.front(), 80))));
      return replaced;
    }
    const std::string count = std::to_string(LimitOf(*containers[slot], names.front()).value_or(1));
    ChangeResources(ContainerAt(replaced.pod, slot), [&](JsonObject& list) {
      list.erase(names.front());
      list[native::kGpus] = count;
    });
    entries.push_back(fmt::format("{}={}", container, names.front().substr(kNvidiaMigPrefix.size())));
  }
  if (entries.size() == given) return replaced;
  TextMap annotations = ToTextMap(At(replaced.pod, "metadata", "annotations"));
  annotations[kMigProfileKey] = Join(entries, ",");
  replaced.pod.set_at_pointer("/metadata/annotations", ToJson(annotations));
  return replaced;
}

}  // namespace gpuslice::webhook

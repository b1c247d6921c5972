#include "webhook/mutation/hami_defaults.h"

#include <fmt/format.h>

#include "api/compat/hami.h"
#include "api/pod.h"
#include "api/zero_request.h"

namespace gpuslice::webhook {

Defaulted ApplyDefaults(Json pod, const HamiDefaults& defaults) {
  Defaulted defaulted{.pod = std::move(pod)};
  if (defaults.mebibytes == 0 && defaults.cores == 0) return defaulted;
  const std::size_t init_count = ItemsOf(At(defaulted.pod, "spec", "initContainers")).size();
  for (const ContainerRequest& request : ReadPod(defaulted.pod).request.containers) {
    Json& container = defaulted.pod.at_pointer(ContainerPath(request.slot, init_count));
    if (request.spelling != Spelling::kHami || ZeroRequestOf(container)) continue;
    const auto add = [&](const char* resource, int amount) {
      for (const char* name : {"limits", "requests"}) {
        Json& list = container.at("resources").as_object()[name];
        (list.is_object() ? list.get_object() : list.emplace_object())[resource] = std::to_string(amount);
      }
    };
    if (defaults.mebibytes > 0 && !LimitOf(container, hami::kMemory) &&
        !LimitOf(container, hami::kPercentage)) {
      add(hami::kMemory, defaults.mebibytes);
      defaulted.warnings.push_back(AboutContainer(
          request.name,
          fmt::format(
              "gives no GPU memory, so it gets this cluster's default, {}: {}; for a whole card, set {}: 100",
              hami::kMemory, defaults.mebibytes, hami::kPercentage)));
    }
    const std::optional<ContainerRequest> sized = hami::ReadContainer(container).request;
    if (defaults.cores > 0 && !LimitOf(container, hami::kCores) && sized && sized->compute == 0)
      add(hami::kCores, defaults.cores);
  }
  return defaulted;
}

}  // namespace gpuslice::webhook

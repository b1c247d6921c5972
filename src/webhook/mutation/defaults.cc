#include "webhook/mutation/defaults.h"

#include <fmt/format.h>

#include "api/compat/hami.h"
#include "api/native.h"
#include "api/pod.h"
#include "api/zero_request.h"
#include "base/text.h"
#include "model/isolation.h"
#include "model/quantity.h"

namespace gpuslice::webhook {
namespace {

void AddResource(Json& container, const char* resource, const std::string& amount) {
  ChangeResources(container, [&](JsonObject& list) { list[resource] = amount; });
}

}  // namespace

std::string DefaultMemoryOf(const Json& ns) {
  return FirstOf({TextAt(ns, "metadata", "annotations", kDefaultMemoryKey),
                  TextAt(ns, "metadata", "labels", kDefaultMemoryKey)});
}

ChangedPod ApplyDefaultMemory(Json pod, const std::string& typed, const Spellings& spellings) {
  ChangedPod defaulted{.pod = std::move(pod)};
  if (typed.empty()) return defaulted;
  const std::int64_t mebibytes = ParseSize(Trim(typed)).value_or(Bytes()).count() >> 20;
  const Request request = ReadPod(defaulted.pod).request;
  for (const ContainerRequest& asked : request.containers) {
    Json& container = ContainerAt(defaulted.pod, asked.slot);
    const bool is_hamis =
        asked.spelling == Spelling::kHami && spellings.contains(Spelling::kHami) && !ZeroRequestOf(container);
    const bool names_an_amount = asked.memory != Amount() || LimitOf(container, native::kMemory) ||
                                 LimitOf(container, hami::kMemory) || LimitOf(container, hami::kPercentage);
    const bool is_sized_otherwise = asked.is_isolated ? IsSizedByProfile(asked) : request.is_exclusive;
    if (is_sized_otherwise || names_an_amount || (asked.spelling != Spelling::kGpuslice && !is_hamis))
      continue;
    if (mebibytes < 1) {
      defaulted.refusal = AboutContainer(
          asked.name,
          fmt::format(R"(gives no GPU memory, and its namespace's {} is "{}", which is no share; )"
                      "make that a size such as 4Gi, or give the container an amount",
                      kDefaultMemoryKey, Printable(Shorten(typed, 63))));
      break;
    }
    const char* resource = is_hamis ? hami::kMemory : native::kMemory;
    const std::string size =
        mebibytes % 1024 == 0 ? fmt::format("{}Gi", mebibytes / 1024) : fmt::format("{}Mi", mebibytes);
    const std::string amount = is_hamis ? std::to_string(mebibytes) : size;
    AddResource(container, resource, amount);
    defaulted.warnings.push_back(AboutContainer(
        asked.name,
        fmt::format("gives no GPU memory, so it gets its namespace's default, {}: {}; for a whole card, "
                    "annotate the pod gpuslice.io/card-policy: exclusive",
                    resource, amount)));
  }
  return defaulted;
}

ChangedPod ApplyHamiDefaults(Json pod, const HamiDefaults& defaults) {
  ChangedPod defaulted{.pod = std::move(pod)};
  if (defaults.mebibytes == 0 && defaults.cores == 0) return defaulted;
  for (const ContainerRequest& request : ReadPod(defaulted.pod).request.containers) {
    Json& container = ContainerAt(defaulted.pod, request.slot);
    if (request.spelling != Spelling::kHami || ZeroRequestOf(container) || IsSizedByProfile(request))
      continue;
    if (defaults.mebibytes > 0 && !LimitOf(container, hami::kMemory) &&
        !LimitOf(container, hami::kPercentage)) {
      AddResource(container, hami::kMemory, std::to_string(defaults.mebibytes));
      defaulted.warnings.push_back(AboutContainer(
          request.name,
          fmt::format(
              "gives no GPU memory, so it gets this cluster's default, {}: {}; for a whole card, set {}: 100",
              hami::kMemory, defaults.mebibytes, hami::kPercentage)));
    }
    const std::optional<ContainerRequest> sized = hami::ReadContainer(container).request;
    if (defaults.cores > 0 && !LimitOf(container, hami::kCores) && sized && sized->compute == 0)
      AddResource(container, hami::kCores, std::to_string(defaults.cores));
  }
  return defaulted;
}

}  // namespace gpuslice::webhook

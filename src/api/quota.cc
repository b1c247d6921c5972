#include "api/quota.h"

#include <fmt/format.h>

#include <array>

#include "api/compat/gpushare.h"
#include "api/compat/hami.h"
#include "api/compat/volcano.h"
#include "api/compat/volcano_vgpu.h"
#include "api/native.h"
#include "base/text.h"

namespace gpuslice {
namespace {

struct EnforcedName {
  std::string_view name;
  QuotaResource resource;
  Bytes unit = Bytes(1);  // What the key's amount is multiplied by.
};

constexpr auto kEnforcedNames = std::to_array<EnforcedName>({
    {.name = native::kMemory, .resource = QuotaResource::kMemory},
    {.name = native::kCompute, .resource = QuotaResource::kCompute},
    {.name = native::kGpus, .resource = QuotaResource::kCards},
    {.name = hami::kMemory, .resource = QuotaResource::kMemory, .unit = MiB(1)},
    {.name = hami::kCores, .resource = QuotaResource::kCompute},
    {.name = hami::kCards, .resource = QuotaResource::kHamiCards},
    {.name = gpushare::kMemory, .resource = QuotaResource::kGpushareUnits},
    {.name = volcano::kMemory, .resource = QuotaResource::kVolcanoUnits},
    {.name = volcano::kNumber, .resource = QuotaResource::kCards},
    {.name = volcano_vgpu::kMemory, .resource = QuotaResource::kVolcanoUnits},
    {.name = volcano_vgpu::kCores, .resource = QuotaResource::kCompute},
    {.name = volcano_vgpu::kNumber, .resource = QuotaResource::kCards},
});

// One entry of spec.hard.
struct QuotaKey {
  QuotaKey(const Json& quota, std::string_view text)
      : key(text),
        name(text),
        is_of_requests(text.starts_with("requests.")),
        is_scoped(!ItemsOf(At(quota, "spec", "scopes")).empty() ||
                  !ItemsOf(At(quota, "spec", "scopeSelector", "matchExpressions")).empty()),
        amount(QuantityAt(At(quota, "spec", "hard"), text).value_or(0)) {
    if (is_of_requests || text.starts_with("limits.")) name.remove_prefix(text.find('.') + 1);
    const auto* found = std::ranges::find(kEnforcedNames, name, &EnforcedName::name);
    if (found != kEnforcedNames.end()) known = found;
  }

  [[nodiscard]] bool IsEnforced() const { return known != nullptr && !(is_of_requests && is_scoped); }

  std::string_view key;
  std::string_view name;  // Without its prefix.
  bool is_of_requests;
  bool is_scoped;
  std::int64_t amount;
  const EnforcedName* known = nullptr;
};

std::optional<QuotaKeyFault> FaultOfUnknownKey(const QuotaKey& key) {
  const std::string name = Lowercase(key.name);
  const bool is_of_gpus = name.contains("gpu") || name.contains("nvidia.com/");
  // The API server counts these itself: objects, a storage class's claims, and a device class's devices.
  if (!is_of_gpus || name.starts_with("count/") || name.contains(".k8s.io/")) return std::nullopt;
  const bool is_shared_name = name.contains("gpuslice") || name.starts_with("aliyun.com/") ||
                              name.starts_with("volcano.sh/") || name.starts_with("nvidia.com/gpum") ||
                              name.starts_with("nvidia.com/gpuc");
  const bool is_percentage = key.name == hami::kPercentage || key.name == volcano_vgpu::kPercentage;
  if (key.is_of_requests && (!is_shared_name || is_percentage)) return std::nullopt;
  const std::string ours =
      fmt::format("limits.{}, limits.{} or limits.{}", native::kMemory, native::kCompute, native::kGpus);
  return QuotaKeyFault{.problem = "does nothing: neither the API server nor gpuslice enforces it",
                       .remedy = is_shared_name || key.key == key.name
                                     ? "write " + ours + " in its place"
                                     : fmt::format("write requests.{} in its place", key.name)};
}

std::optional<QuotaKeyFault> FaultOfKey(const QuotaKey& key, bool serves_hami) {
  if (key.known == nullptr) return FaultOfUnknownKey(key);
  if (key.name == hami::kCards && !serves_hami) {
    if (key.is_of_requests) return std::nullopt;
    return QuotaKeyFault{.problem = "does nothing, because no node serves the hami spelling",
                         .remedy = fmt::format("write requests.{} for NVIDIA's device plugin, or limits.{} "
                                               "for shared cards",
                                               hami::kCards, native::kGpus)};
  }
  if (key.name != native::kMemory && IsSizeNotCount(key.amount)) {
    return QuotaKeyFault{.problem = "does nothing: it takes a plain count, and no namespace reaches this one",
                         .remedy = fmt::format("write the count with no suffix, or use limits.{} for a size "
                                               "such as 20Gi",
                                               native::kMemory)};
  }
  if (!key.is_scoped) return std::nullopt;
  return QuotaKeyFault{
      .problem =
          key.is_of_requests
              ? "counts only the pods that use this very resource name, because the quota has scopes"
              : "covers all the pods of the namespace, because gpuslice does not read a quota's scopes",
      .remedy = "move the key to a ResourceQuota that has no scopes"};
}

}  // namespace

std::optional<Quota> ReadQuota(const Json& object) {
  Quota quota{.ns = TextAt(object, "metadata", "namespace"), .name = TextAt(object, "metadata", "name")};
  for (const auto& entry : MembersOf(At(object, "spec", "hard"))) {
    const QuotaKey key(object, entry.key());
    if (!key.IsEnforced()) continue;
    quota.limits.push_back({.quota = quota.name,
                            .resource = key.known->resource,
                            .hard = (key.known->unit * key.amount).count()});
  }
  return quota.limits.empty() ? std::nullopt : std::optional(std::move(quota));
}

std::vector<QuotaKeyFault> FaultsOfQuota(const Json& object, bool serves_hami) {
  std::vector<QuotaKeyFault> faults;
  for (const auto& entry : MembersOf(At(object, "spec", "hard"))) {
    if (auto fault = FaultOfKey(QuotaKey(object, entry.key()), serves_hami)) {
      fault->key = entry.key();
      faults.push_back(std::move(*fault));
    }
  }
  return faults;
}

}  // namespace gpuslice

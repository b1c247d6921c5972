#include "api/quota.h"

#include <fmt/format.h>

#include <array>

#include "api/compat/gpushare.h"
#include "api/compat/hami.h"
#include "api/compat/volcano.h"
#include "api/compat/volcano_vgpu.h"
#include "api/native.h"
#include "base/text.h"
#include "model/quantity.h"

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

// As the API server reads them. A pod with no class passes only DoesNotExist and NotIn.
struct Scopes {
  explicit Scopes(const Json& quota) {
    for (const Json& name : ItemsOf(At(quota, "spec", "scopes"))) Add(TextOf(name), "Exists", {});
    for (const Json& it : ItemsOf(At(quota, "spec", "scopeSelector", "matchExpressions")))
      Add(TextOf(At(it, "scopeName")), TextOf(At(it, "operator")), At(it, "values"));
  }

  void Add(std::string_view name, std::string_view comparison, const Json& values) {
    if (name != "PriorityClass") {
      has_others = true;
      return;
    }
    ClassRule& rule = by_class.emplace_back(comparison == "NotIn" || comparison == "Exists");
    for (const Json& value : ItemsOf(values)) rule.classes.emplace_back(TextOf(value));
    if (comparison.ends_with("Exist") || comparison == "Exists") rule.classes = {""};
  }

  std::vector<ClassRule> by_class;
  bool has_others = false;
};

// One entry of spec.hard.
struct QuotaKey {
  QuotaKey(const Json& quota, std::string_view text)
      : key(text),
        name(text),
        is_of_requests(text.starts_with("requests.")),
        is_scoped(Scopes(quota).has_others),
        amount(QuantityAt(At(quota, "spec", "hard"), text).value_or(0)) {
    if (is_of_requests || text.starts_with("limits.")) name.remove_prefix(text.find('.') + 1);
    const auto* found = std::ranges::find(kEnforcedNames, name, &EnforcedName::name);
    if (found != kEnforcedNames.end()) known = found;
  }

  [[nodiscard]] bool IsEnforced() const { return known != nullptr && !(is_of_requests && is_scoped); }

  std::string_view key;
  std::string_view name;  // Without its prefix.
  bool is_of_requests;
  bool is_scoped;  // By something other than PriorityClass.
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
              : "covers all the pods of the namespace, because gpuslice reads only scopes by PriorityClass",
      .remedy = "move the key to a ResourceQuota that has no scopes"};
}

using BorrowLimits = std::map<QuotaResource, std::int64_t>;

// An amount with no name is a size of memory, or else in the unit of the quota's one GPU key.
Result<std::pair<QuotaResource, std::int64_t>> ReadBorrowLimit(const std::string& entry,
                                                               const std::vector<QuotaKey>& keys) {
  const std::size_t mark = entry.find('=');
  const std::string name = mark != std::string::npos ? Lowercase(Trim(entry.substr(0, mark))) : "";
  const std::string_view typed = Trim(std::string_view(entry).substr(mark + 1));
  const std::optional<std::int64_t> count = ParseInteger(typed);
  const std::optional<Bytes> size = count == 0 ? Bytes() : ParseSize(typed);
  const auto is_meant = [&](const QuotaKey& key) {
    if (!name.empty()) return key.key == name || key.name == name || key.name.ends_with("/" + name);
    return count ? keys.size() == 1 || count == 0 : key.known->resource == QuotaResource::kMemory;
  };
  const auto key = std::ranges::find_if(keys, is_meant);
  const bool takes_count = key != keys.end() && count >= 0 && key->name != native::kMemory;
  const bool takes_size =
      key != keys.end() && size && count.value_or(0) == 0 && key->known->resource == QuotaResource::kMemory;
  if (!takes_count && !takes_size) {
    return InvalidError(
        fmt::format(R"(lends nothing, because "{}" is no amount of one of the quota's GPU keys)",
                    Printable(Shorten(entry, 60))),
        "write a size such as 80Gi, or name each key, as in memory=80Gi,gpus=2");
  }
  const QuotaResource resource = key->known->resource;
  if (std::ranges::any_of(
          keys, [&](const QuotaKey& it) { return it.known->resource == resource && it.is_of_requests; })) {
    return InvalidError(
        fmt::format("lends nothing, because the API server itself refuses pods past requests.{}", key->name),
        fmt::format("write limits.{} in its place", key->name));
  }
  return std::pair(resource,
                   (takes_count ? key->known->unit * count.value_or(0) : size.value_or(Bytes())).count());
}

Result<BorrowLimits> ReadBorrowLimits(const Json& quota, const std::vector<QuotaKey>& keys) {
  BorrowLimits limits;
  std::string text(AnnotationOf(quota, kBorrowLimitAnnotation).value_or(""));
  std::ranges::replace_if(text, [](char letter) { return letter == ';' || letter == '\n'; }, ',');
  std::ranges::replace(text, ':', '=');
  for (const std::string& entry : Split(text, ',')) {
    if (Trim(entry).empty()) continue;
    const auto read = ReadBorrowLimit(entry, keys);
    if (!read) return std::unexpected(read.error());
    if (!limits.insert(*read).second)
      return InvalidError("lends nothing, because it has two amounts for one key", "keep one");
  }
  return limits;
}

std::vector<QuotaKey> EnforcedKeysOf(const Json& quota) {
  std::vector<QuotaKey> keys;
  for (const auto& entry : MembersOf(At(quota, "spec", "hard"))) {
    if (const QuotaKey key(quota, entry.key()); key.IsEnforced()) keys.push_back(key);
  }
  return keys;
}

}  // namespace

std::optional<Quota> ReadQuota(const Json& object) {
  Quota quota{.ns = TextAt(object, "metadata", "namespace"), .name = TextAt(object, "metadata", "name")};
  const std::vector<QuotaKey> keys = EnforcedKeysOf(object);
  BorrowLimits lent = ReadBorrowLimits(object, keys).value_or(BorrowLimits());
  for (const QuotaKey& key : keys) {
    quota.limits.push_back({.quota = quota.name,
                            .resource = key.known->resource,
                            .hard = (key.known->unit * key.amount).count(),
                            .borrow_limit = lent[key.known->resource],
                            .scope = Scopes(object).by_class});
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
  if (const Result<BorrowLimits> lent = ReadBorrowLimits(object, EnforcedKeysOf(object)); !lent) {
    faults.push_back(
        {.key = kBorrowLimitAnnotation, .problem = lent.error().cause, .remedy = lent.error().remedy});
  }
  return faults;
}

}  // namespace gpuslice

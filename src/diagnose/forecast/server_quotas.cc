#include "diagnose/forecast/server_quotas.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "api/fields/fields.h"
#include "model/high_water.h"
#include "model/quantity.h"

namespace gpuslice::diagnose {
namespace {

std::optional<std::int64_t> ThousandthsIn(const Json& amount) {
  if (amount.is_null()) return std::nullopt;
  return ParseThousandths(amount.is_string() ? std::string(TextOf(amount)) : ToText(amount));
}

// What the pod counts as under one key of a quota, in thousandths.
std::int64_t CountedUnder(std::string_view key, const Json& pod) {
  if (key == "pods" || key == "count/pods") return 1000;
  const bool is_of_limits = absl::ConsumePrefix(&key, "limits.");
  const bool is_of_requests = absl::ConsumePrefix(&key, "requests.");
  if (key.contains('/') && !is_of_requests) return 0;  // An extended resource counts only so.
  constexpr std::int64_t kMost = std::int64_t{1} << 60;
  HighWater<std::int64_t> peak;
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : ItemsOf(At(pod, "spec", list))) {
      const std::int64_t limit = ThousandthsIn(At(container, "resources", "limits", key)).value_or(0);
      const std::int64_t amount =
          is_of_limits ? limit : ThousandthsIn(At(container, "resources", "requests", key)).value_or(limit);
      peak.Add(std::min(amount, kMost), std::string_view(list) == "containers" || IsSidecar(container));
      if (peak.mark() >= kMost) return kMost;
    }
  }
  return peak.mark();
}

}  // namespace

ServerQuotas::ServerQuotas(const std::vector<Json>& quotas) {
  for (const Json& quota : quotas) {
    if (!ItemsOf(At(quota, "spec", "scopes")).empty() || !At(quota, "spec", "scopeSelector").is_null())
      continue;
    for (const auto& entry : MembersOf(At(quota, "spec", "hard"))) {
      limits_.push_back({.quota = TextAt(quota, "metadata", "name"),
                         .key = entry.key(),
                         .hard_text = std::string(TextOf(entry.value())),
                         .hard = ThousandthsIn(entry.value()).value_or(0),
                         .used = ThousandthsIn(At(quota, "status", "used", entry.key())).value_or(0)});
    }
  }
}

std::int64_t ServerQuotas::CopiesAllowed(const Json& pod, std::int64_t wanted) const {
  for (const Limit& limit : limits_) {
    if (const std::int64_t each = CountedUnder(limit.key, pod); each > 0)
      wanted = std::min(wanted, std::max<std::int64_t>(limit.hard - limit.used, 0) / each);
  }
  return wanted;
}

std::optional<Error> ServerQuotas::WhyNot(const Json& pod) const {
  for (const Limit& limit : limits_) {
    if (CountedUnder(limit.key, pod) <= std::max<std::int64_t>(limit.hard - limit.used, 0)) continue;
    return Error{
        .cause = fmt::format("the API server would refuse the pod, because ResourceQuota {} limits {} to {}",
                             limit.quota, limit.key, limit.hard_text),
        .remedy = "ask for less or for fewer pods, or have an operator raise that ResourceQuota"};
  }
  return std::nullopt;
}

void ServerQuotas::Add(const Json& pod, std::int64_t copies) {
  for (Limit& limit : limits_) limit.used += copies * CountedUnder(limit.key, pod);
}

void ServerQuotas::Remove(const Json& pod) {
  for (Limit& limit : limits_)
    limit.used = std::max<std::int64_t>(limit.used - CountedUnder(limit.key, pod), 0);
}

}  // namespace gpuslice::diagnose

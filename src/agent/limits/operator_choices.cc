#include "agent/limits/operator_choices.h"

#include <fmt/format.h>

#include "api/idle_timeout.h"
#include "api/options.h"
#include "base/text.h"

namespace gpuslice::agent {
namespace {

constexpr const char* kAllowCriticalKey = "gpuslice.io/allow-latency-critical";

using NamespaceChoices = std::pair<std::string, TextMap>;

std::optional<NamespaceChoices> ReadChoices(const Json& ns) {
  TextMap choices;
  for (const char* key : {kMemoryLimitKey, kComputeLimitKey, kAllowCriticalKey, kIdleTimeoutKey}) {
    if (std::string value = TextAt(ns, "metadata", "labels", key); !value.empty())
      choices[key] = std::move(value);
  }
  if (const auto timeout = AnnotationOf(ns, kIdleTimeoutKey))
    choices[kIdleTimeoutKey] = Shorten(*timeout, 80);
  if (choices.empty()) return std::nullopt;
  return NamespaceChoices(TextAt(ns, "metadata", "name"), std::move(choices));
}

}  // namespace

OperatorChoices::OperatorChoices(const LimitOptions& options, const std::shared_ptr<kube::Login>& login,
                                 const NodePublisher& publisher)
    : options_(options),
      publisher_(publisher),
      // A selector cannot ask for any one of several labels.
      namespaces_(login, {.resource = "namespaces"}, kube::LongWatch(), NamespaceSubscriber()) {}

kube::Subscriber OperatorChoices::NamespaceSubscriber() {
  return kube::SubscribeToAll<NamespaceChoices>(ReadChoices,
                                                [this](const std::vector<NamespaceChoices>& all) {
                                                  const std::scoped_lock lock(mutex_);
                                                  by_namespace_ = {all.begin(), all.end()};
                                                });
}

std::string OperatorChoices::ChoiceIn(const std::string& ns, const char* key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_namespace_.find(ns);
  return found != by_namespace_.end() ? ValueOf(found->second, key) : "";
}

Enforcement OperatorChoices::ModeOf(const char* key, Enforcement clusters, const std::string& ns,
                                    Enforcement wished) const {
  const Enforcement operators = ParseEnforcement(ChoiceIn(ns, key))
                                    .value_or(ParseEnforcement(publisher_.Label(key)).value_or(clusters));
  return options_.allows_opt_out ? std::min(operators, wished) : operators;
}

Enforcement OperatorChoices::MemoryMode(const std::string& ns, const ContainerRequest& container) const {
  return ModeOf(kMemoryLimitKey, options_.mode, ns, container.wished_enforcement);
}

Enforcement OperatorChoices::ComputeMode(const std::string& ns, const ContainerRequest& container) const {
  return ModeOf(kComputeLimitKey, options_.compute_mode, ns, container.wished_compute_enforcement);
}

bool OperatorChoices::IsLimiterUsed() const {
  std::vector<std::string> names = {""};  // Stands for those that choose nothing.
  {
    const std::scoped_lock lock(mutex_);
    names.append_range(std::views::keys(by_namespace_));
  }
  return std::ranges::any_of(
      names, [&](const std::string& ns) { return NeedsLimiter(MemoryMode(ns, {}), ComputeMode(ns, {})); });
}

bool OperatorChoices::IsCritical(const std::string& ns, const ContainerRequest& container) const {
  return container.is_latency_critical && EqualsIgnoreCase(ChoiceIn(ns, kAllowCriticalKey), "true");
}

std::int64_t OperatorChoices::IdleTimeoutOf(const Pod& pod) const {
  const std::int64_t own = pod.request.idle_timeout.value_or(0);
  const std::string chosen = ChoiceIn(pod.ns, kIdleTimeoutKey);
  const std::int64_t namespaces = chosen.empty() ? 0 : ParseIdleTimeout(chosen).value_or(0);
  return own == 0 || namespaces == 0 ? std::max(own, namespaces) : std::min(own, namespaces);
}

std::vector<std::string> OperatorChoices::WarningsFor(const Pod& pod) const {
  std::vector<std::string> warnings;
  const auto warn_if = [&](std::string warning, const auto& holds) {
    if (std::ranges::any_of(pod.request.containers, holds)) warnings.push_back(std::move(warning));
  };
  warn_if("The pod asks not to be held to its GPU memory, which the operator does not allow pods to choose",
          [&](const ContainerRequest& it) {
            return !options_.allows_opt_out && it.wished_enforcement != Enforcement::kEnforce;
          });
  warn_if(
      "The pod asks not to be held to its GPU compute, which the operator does not allow pods to choose",
      [&](const ContainerRequest& it) { return it.wished_compute_enforcement < ComputeMode(pod.ns, it); });
  warn_if(fmt::format(
              "The pod asks to go ahead of batch work, which its namespace may not; an operator can allow "
              "that with kubectl label namespace {} {}=true",
              pod.ns, kAllowCriticalKey),
          [&](const ContainerRequest& it) { return it.is_latency_critical && !IsCritical(pod.ns, it); });
  warn_if(
      "The pod asks to go ahead of batch work, which has no effect while its compute limit is not enforced",
      [&](const ContainerRequest& it) {
        return IsCritical(pod.ns, it) && ComputeMode(pod.ns, it) != Enforcement::kEnforce;
      });
  if (const std::string chosen = ChoiceIn(pod.ns, kIdleTimeoutKey);
      !chosen.empty() && !ParseIdleTimeout(chosen)) {
    warnings.push_back(
        fmt::format("{}: {} on namespace {} has no effect; give a time with its unit, such as 90m or 2h",
                    kIdleTimeoutKey, Printable(chosen), pod.ns));
  }
  if (pod.request.idle_timeout && IdleTimeoutOf(pod) != pod.request.idle_timeout) {
    warnings.push_back(
        fmt::format("The pod's {} has no effect, because its namespace has the shorter one of {}",
                    kIdleTimeoutKey, ShortDuration(IdleTimeoutOf(pod))));
  }
  for (const char* key : {kMemoryLimitKey, kComputeLimitKey}) {
    for (const auto& [whose, value] : {std::pair<std::string, std::string>("its node", publisher_.Label(key)),
                                       {"namespace " + pod.ns, ChoiceIn(pod.ns, key)}}) {
      if (value.empty() || ParseEnforcement(value)) continue;
      warnings.push_back(fmt::format("The label {}={} of {} has no effect; set it to enforce, observe or off",
                                     key, Shorten(value, 63), whose));
    }
  }
  return warnings;
}

}  // namespace gpuslice::agent

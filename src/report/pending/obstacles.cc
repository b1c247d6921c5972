#include "report/pending/obstacles.h"

#include <fmt/format.h>

#include "api/compat/gpushare.h"
#include "api/mig.h"
#include "api/native.h"
#include "api/resource_names.h"

namespace gpuslice::report {
namespace {

std::string RemedyForUnoffered(const std::string& resource) {
  if (resource.starts_with(kNvidiaMigPrefix)) {
    return fmt::format(
        "ask for {}: 1 with the annotation {} in its place, or set the chart's mig.resourceNames and create "
        "the pod again",
        native::kGpus, kMigProfileKey);
  }
  if (resource.starts_with("nvidia.com/gpu.")) {
    return fmt::format(
        "gpuslice offers no time-sliced devices, so ask for {} in its place, or run NVIDIA's device plugin "
        "on a node that is set up for it",
        native::kMemory);
  }
  if (const std::string_view meant = GpuResourceMeantBy(resource); !meant.empty())
    return fmt::format("write {} in its place, or start the device plugin that offers it", meant);
  return "remove it from the pod's resources, or start the device plugin that offers it";
}

Advice AdviceOnShortage(const Shortage& shortage) {
  const std::string& resource = shortage.resource;
  if (!shortage.is_offered) {
    return {.cause = fmt::format("asks for {}, but no node offers this resource", resource),
            .remedy = RemedyForUnoffered(resource)};
  }
  if (shortage.needs == 0) {
    return {.cause = fmt::format("asks for more of {} than its scheduler finds on any node", resource),
            .remedy = resource.contains('/')
                          ? "if no node offers this resource, " + RemedyForUnoffered(resource)
                          : "wait for a pod to end"};
  }
  const auto amount = [&](std::int64_t count) {
    if (resource == "memory")
      return ToString(Bytes(count), UnitFor({Bytes(shortage.needs), Bytes(shortage.left)}));
    return resource == "cpu" ? fmt::format("{}", static_cast<double>(count) / 1000) : std::to_string(count);
  };
  return {
      .cause = fmt::format("needs {} of its node's own {}, but the most free on one node is {}",
                           amount(shortage.needs), resource, amount(shortage.left)),
      .remedy =
          shortage.is_lasting
              ? "ask for less in resources.requests, or add a node that has that much; gpuslice has no part "
                "in this"
              : "ask for less in resources.requests, or wait for a pod to end; gpuslice has no part in this"};
}

}  // namespace

std::optional<Barrier> BarrierOn(const Json& rules, const NodeTraits& node) {
  if (!Selects(rules, node)) return Barrier{.reason = Reason::kNodeSelector};
  const NodeTraits::Taint* taint = UntoleratedTaint(rules, node);
  if (taint == nullptr) return std::nullopt;
  if (taint->key == kCordonTaint) return Barrier{.reason = Reason::kNodeCordoned};
  return Barrier{.reason = Reason::kTaint,
                 .detail = fmt::format("{}{}:{}", taint->key, taint->value.empty() ? "" : "=" + taint->value,
                                       taint->effect)};
}

void NoteShortage(std::optional<Shortage>& found, const std::string& resource, std::int64_t needs,
                  std::int64_t has, std::int64_t left) {
  left = std::max<std::int64_t>(left, 0);
  if (needs <= left || (found && found->is_lasting)) return;
  found = {.resource = resource, .needs = needs, .left = left, .is_lasting = needs > has};
}

std::optional<Shortage> HostShortageOn(const NodeInfo& info, const Pod& pod) {
  const Host& needs = pod.request.host;
  const Occupancy& node = info.occupancy;
  std::optional<Shortage> found;
  NoteShortage(found, "cpu", needs.millicores, node.allocatable.millicores, node.free.millicores);
  NoteShortage(found, "memory", needs.memory.count(), node.allocatable.memory.count(),
               node.free.memory.count());
  return found;
}

Cause CauseOf(const Barrier& barrier) {
  Cause cause{.reason = barrier.reason, .context = Cause::Context::kNode};
  if (barrier.reason == Reason::kNodeCordoned) {
    cause.advice = {.cause = "the node is cordoned",
                    .remedy = "ask an operator to run kubectl uncordon on it"};
  } else if (barrier.reason == Reason::kTaint) {
    cause.advice = {.cause = "the pod does not tolerate " +
                             (barrier.detail.empty() ? "a taint of the node" : "the taint " + barrier.detail),
                    .remedy = "add a toleration for it to the pod's spec; gpuslice has no part in this"};
  } else if (barrier.reason == Reason::kNodeSelector) {
    cause.advice = {.cause = "the pod's nodeSelector, nodeName or node affinity leaves the node out",
                    .remedy = "compare them with kubectl get nodes --show-labels"};
  } else {
    cause = Because(Reason::kOtherRule, "its scheduler says: " + barrier.detail,
                    "run kubectl gpuslice explain, which checks the pod's rules on each node");
  }
  return cause;
}

Cause CauseOf(const Shortage& shortage) {
  if (shortage.resource != gpushare::kCount) {
    return {.reason = Reason::kOtherResource,
            .context = Cause::Context::kPod,
            .advice = AdviceOnShortage(shortage)};
  }
  return {.reason = Reason::kWholeCardCount,
          .context = Cause::Context::kPod,
          .advice = {
              .cause = shortage.needs == 0 ? fmt::format("asks for more of {}, which kube-scheduler counts "
                                                         "as whole cards, than any node has left",
                                                         gpushare::kCount)
                                           : fmt::format("asks for {} of {}, which kube-scheduler counts as "
                                                         "whole cards, and the most left on one node is {}",
                                                         shortage.needs, gpushare::kCount, shortage.left),
              .remedy = fmt::format("remove {} from its resources.limits, since {} alone shares a card",
                                    gpushare::kCount, gpushare::kMemory)}};
}

}  // namespace gpuslice::report

#include "api/ignored.h"

#include <fmt/format.h>

#include <array>

#include "api/autoscaling.h"
#include "api/compat/gpushare.h"
#include "api/compat/hami.h"
#include "api/compat/volcano.h"
#include "api/compat/volcano_vgpu.h"
#include "api/gang.h"
#include "api/mobility.h"
#include "api/native.h"
#include "api/options.h"
#include "api/pod.h"
#include "api/records.h"
#include "api/resize.h"
#include "api/zero_request.h"
#include "base/text.h"

namespace gpuslice {
namespace {

using NamePair = std::pair<std::string_view, std::string_view>;

// Resources, each with the one that overrides it.
constexpr auto kOverridden = std::to_array<NamePair>({
    {hami::kPercentage, hami::kMemory},
    {volcano_vgpu::kMemory, volcano_vgpu::kPercentage},
    {volcano::kNumber, volcano::kMemory},
});

// KAI's and HAMi's annotations that are not read, each with what to use instead.
constexpr auto kUnreadAnnotations = std::to_array<NamePair>({
    {"gpu-memory", "gpuslice.io/memory in resources.limits"},
    {"gpu-fraction", "gpuslice.io/memory in resources.limits"},
    {"gpu-fraction-num-devices", "gpuslice.io/gpus in resources.limits"},
    {"gpu-fraction-container-name", "gpuslice.io/memory in that container's resources.limits"},
    {"hami.io/device-scoring-weights", "gpuslice.io/card-policy"},
});

// We write these ourselves. The last is one letter from an option.
constexpr auto kOwnAnnotations = std::to_array<std::string_view>(
    {kPlacementAnnotation, kRetryAnnotation, kResizeBookingAnnotation, kResizeStatusAnnotation,
     kKeptAnnotation, kConvertedAnnotation, kMovedAnnotation, kMoveRequestAnnotation, kMoveAnswerAnnotation,
     kScaleUpAnnotation, volcano_vgpu::kNode});

// Continues "sets NAME: AMOUNT, which ...", or is "" if the limit does what it says.
std::string WhyIgnored(const GpuLimit& limit, const std::vector<GpuLimit>& all,
                       const ContainerRequest* request) {
  using enum GpuResource::Kind;
  if (request == nullptr)
    return limit.amount > 0 ? "alone gives no GPU; ask for GPU memory too, or remove it" : "";
  if (limit.kind == kCount && limit.amount == 0)
    return fmt::format("does not void its request in the {} spelling", ToString(request->spelling));
  if (limit.IsMemory() &&
      std::ranges::none_of(all, [](const GpuLimit& it) { return it.IsMemory() && it.amount > 0; }))
    return "sets no limit, so it gets all of a card's memory; give an amount, or set its card count to 0";
  if (limit.name == gpushare::kCount) return "does not change how many cards it gets; remove it";
  if (limit.amount == 0) return "";
  if (limit.name == native::kGpus && limit.amount > 1 && std::cmp_not_equal(limit.amount, request->cards)) {
    return fmt::format("counts no cards beside the {} spelling, so it gets {}", ToString(request->spelling),
                       Counted(request->cards, "card"));
  }
  if (limit.spelling != request->spelling && limit.spelling != Spelling::kGpuslice)
    return fmt::format("has no effect beside the {} spelling; remove it", ToString(request->spelling));
  if (limit.kind == kCompute && limit.amount < request->compute) {
    return fmt::format("has no effect, because its other resources book {}% of the compute",
                       request->compute);
  }
  const auto* overridden = std::ranges::find(kOverridden, limit.name, &NamePair::first);
  if (overridden == kOverridden.end()) return "";
  const auto winner = std::ranges::find(all, overridden->second, &GpuLimit::name);
  return winner != all.end() && winner->amount > 0 ? fmt::format("{} overrides; keep one", winner->name) : "";
}

void WarnOfResources(const Json& container, std::size_t slot, Request& request) {
  for (const std::string& sentence : UnknownResourcesOf(container))
    AddWarning(request, AboutContainer(TextAt(container, "name"), sentence));
  if (ZeroRequestOf(container)) return;
  const auto own = std::ranges::find(request.containers, slot, &ContainerRequest::slot);
  const std::vector<GpuLimit> limits = GpuLimitsOf(container);
  for (const GpuLimit& limit : limits) {
    const std::string why = WhyIgnored(limit, limits, own != request.containers.end() ? &*own : nullptr);
    if (!why.empty()) {
      AddWarning(request,
                 AboutContainer(TextAt(container, "name"),
                                fmt::format("sets {}: {}, which {}", limit.name, limit.amount, why)));
    }
  }
}

// What to use in place of a label or annotation that is no option. "" if it was not meant as one.
std::string InsteadOf(std::string_view key) {
  if (key == kGroupLabel) return "a label of that name";
  if (key == kGroupSizeAnnotation) return "an annotation of that name";
  // Operators also use NVIDIA's name to label GPU pods.
  if (IsGpuResource(key) && key != hami::kCards) return "it in a container's resources.limits";
  const bool is_meant_as_ours = ResemblesOurDomain(key);
  const std::string typed =
      is_meant_as_ours ? "gpuslice.io" + std::string(key.substr(key.find('/'))) : std::string(key);
  for (const std::string_view option : OptionAnnotations()) {
    if (DomainOf(typed) == DomainOf(option) && IsNearMiss(typed, option))
      return fmt::format("the annotation {}", option);
  }
  return is_meant_as_ours ? "the annotation use-models, avoid-models, use-cards, avoid-cards, card-policy, "
                            "node-policy, memory-limit, memory-total, memory-ceiling, compute-limit, "
                            "latency, idle-timeout, isolation, mig-profile, links, movable, resize or "
                            "preload of gpuslice.io"
                          : "";
}

void WarnOfAnnotations(const Json& pod, bool gets_our_cards, Request& request) {
  for (const auto& member : MembersOf(At(pod, "metadata", "annotations"))) {
    const std::string_view key = member.key();
    if (std::ranges::contains(kOwnAnnotations, key)) continue;
    if (key == kGroupSizeAnnotation) continue;  // A gang's launcher has it too.
    if (std::ranges::contains(OptionAnnotations(), key)) {
      if (!gets_our_cards) {
        AddWarning(
            request,
            fmt::format("the annotation {} is ignored, because no container asks gpuslice for a GPU", key));
      }
      continue;
    }
    const auto* unread = std::ranges::find(kUnreadAnnotations, key, &NamePair::first);
    const std::string instead =
        unread != kUnreadAnnotations.end() ? std::string(unread->second) : InsteadOf(key);
    if (!instead.empty()) WarnUnsupported(request, key, TextOf(member.value()), instead);
  }
}

void WarnOfLabels(const Json& pod, Request& request) {
  for (const auto& member : MembersOf(At(pod, "metadata", "labels"))) {
    const std::string_view key = member.key();
    if (key == kGpuPodLabel || key == kGroupLabel || key == kOccupiesLabel || AnnotationOf(pod, key))
      continue;
    const std::string instead =
        std::ranges::contains(OptionAnnotations(), key) ? "an annotation of that name" : InsteadOf(key);
    if (!instead.empty())
      WarnUnsupported(request, fmt::format("the label {}", key), TextOf(member.value()), instead);
  }
}

}  // namespace

void WarnOfIgnoredParts(const Json& pod, bool gets_our_cards, Request& request) {
  std::size_t slot = 0;
  for (const Json* container : ContainersOf(pod)) WarnOfResources(*container, slot++, request);
  WarnOfAnnotations(pod, gets_our_cards, request);
  WarnOfLabels(pod, request);
  if (const std::string warning = WarningOfHamisOptOut(pod); !warning.empty() && gets_our_cards)
    AddWarning(request, warning);
}

std::string WarningOfHamisOptOut(const Json& pod) {
  if (TextOf(At(pod, "metadata", "labels", "hami.io/webhook")) != "ignore") return "";
  return "the label hami.io/webhook: ignore has no effect; for the webhook to skip a pod, its namespace must "
         "be in the chart's webhook.excludeNamespaces";
}

}  // namespace gpuslice

#include "api/admission.h"

#include <fmt/format.h>

#include "api/ignored.h"
#include "api/mig.h"
#include "api/native.h"
#include "api/options.h"
#include "api/pod.h"
#include "api/resources.h"
#include "api/zero_request.h"
#include "base/text.h"

namespace gpuslice {
namespace {

// Continues "container NAME ...". A count of 0 by itself needs no warning.
std::string WarningOfZero(const ZeroRequest& request) {
  if (!request.void_amounts.empty()) {
    return fmt::format("sets {}: 0, so it gets no GPU, and its request for {} is dropped", request.zero.name,
                       Join(request.void_amounts, " and "));
  }
  if (request.zero.kind == GpuResource::Kind::kCount) return "";
  return fmt::format("sets {}: 0 and no card count, so it gets no GPU", request.zero.name);
}

// After a webhook has changed a pod, the API server applies a LimitRange's defaults once more, lists them in
// an annotation, and calls the webhook again. Whether `limits` came back so to a container whose cards were
// hidden.
bool CameBackByDefault(const Json& pod, const Json& container, const std::vector<GpuLimit>& limits) {
  if (std::ranges::none_of(ItemsOf(At(container, "env")), HidesCards)) return false;
  const std::string ending = "container " + TextAt(container, "name");
  return std::ranges::any_of(Split(AnnotationOf(pod, "kubernetes.io/limit-ranger").value_or(""), ';'),
                             [&](const std::string& clause) {
                               return clause.ends_with(ending) &&
                                      std::ranges::all_of(limits, [&](const GpuLimit& limit) {
                                        return clause.contains(limit.name);
                                      });
                             });
}

std::vector<std::string> RemoveZeroRequests(const Spellings& spellings, Admitted& admitted) {
  std::vector<std::string> warnings;
  const std::vector<const Json*> containers = ContainersOf(admitted.pod);
  for (std::size_t slot = 0; slot < containers.size(); ++slot) {
    const Json& container = *containers[slot];
    const std::vector<GpuLimit> limits = GpuLimitsOf(container);
    const auto is_on = [&](const GpuLimit& limit) { return spellings.contains(limit.spelling); };
    if (std::ranges::none_of(limits, is_on)) continue;
    if (CameBackByDefault(admitted.pod, container, limits)) {
      // They stay, as 0, because a LimitRange with a maximum refuses a container that gives no limit.
      ChangeResources(ContainerAt(admitted.pod, slot), [&](JsonObject& list) {
        for (const GpuLimit& limit : limits) list[limit.name] = "0";
      });
      continue;
    }
    const std::optional<ZeroRequest> zero = ZeroRequestOf(container);
    if (!zero) continue;
    if (const std::string warning = WarningOfZero(*zero); !warning.empty())
      warnings.push_back(AboutContainer(TextAt(container, "name"), warning));
    ChangeResources(ContainerAt(admitted.pod, slot), [&](JsonObject& list) {
      for (const GpuLimit& limit : limits) list.erase(limit.name);
    });
    admitted.zero_slots.push_back(slot);
  }
  return warnings;
}

}  // namespace

bool HidesCards(const Json& variable) {
  const std::string_view value = TextOf(At(variable, "value"));
  return TextOf(At(variable, "name")) == kVisibleDevices && (value == "void" || value == "none");
}

Admitted Admit(Json pod, const Spellings& spellings, const std::set<std::string>& status_only) {
  Admitted admitted{.pod = std::move(pod)};
  std::vector<std::string> warnings = RemoveZeroRequests(spellings, admitted);
  const std::vector<const Json*> containers = ContainersOf(admitted.pod);
  for (const ContainerRequest& container : ReadPod(admitted.pod).request.containers) {
    const Json& written = *containers[container.slot];
    if (!spellings.contains(container.spelling) && !container.plain_nvidia) {
      warnings.push_back(AboutContainer(
          TextAt(written, "name"),
          fmt::format("uses the {0} spelling, which is off, so gpuslice gives it no card; ask for {1} "
                      "instead, or add {0} to the chart's spellings",
                      ToString(container.spelling), native::kMemory)));
    }
    if (!spellings.contains(container.spelling) && !native::IsUsedBy(written)) continue;
    admitted.ours.push_back(container);
    if (const std::string count = MissingCount(container, status_only); !count.empty()) {
      ChangeResources(ContainerAt(admitted.pod, container.slot),
                      [&](JsonObject& list) { list.emplace(count, "1"); });
    }
  }
  Request& request = admitted.request = ReadPod(admitted.pod).request;
  if (admitted.ours.empty()) {
    request.warnings.clear();  // Those are about the values of options, none of which applies.
    WarnOfIgnoredParts(admitted.pod, /*gets_our_cards=*/false, request);
  }
  for (std::string& warning : warnings) AddWarning(request, std::move(warning));
  admitted.refusal = (admitted.ours.empty() ? FlawOfResourceNames(admitted.pod) : request.flaw).Text();
  // HAMi's and Volcano's annotations may be meant for those systems, which then serve the pod.
  if (admitted.ours.empty() && IsIsolated(request) &&
      (AnnotationOf(admitted.pod, kIsolationKey) || AnnotationOf(admitted.pod, kMigProfileKey))) {
    admitted.refusal = fmt::format(
        "the pod asks gpuslice for isolation, but another plugin would give it its GPU; ask for {} in place "
        "of its GPU resources",
        native::kMemory);
  }
  return admitted;
}

Spellings EverySpelling() {
  using enum Spelling;
  return {kGpuslice, kGpushare, kVolcano, kVolcanoVgpu, kHami};
}

Admitted AdmitEverySpelling(Json pod, const std::set<std::string>& status_only) {
  return Admit(std::move(pod), EverySpelling(), status_only);
}

Flaw FlawWithoutWebhook(const Request& request, const std::set<std::string>& status_only) {
  const auto is_status_only = [&](const auto& device) { return status_only.contains(device.first); };
  const auto unserved = std::ranges::find_if(request.containers, [&](const ContainerRequest& container) {
    return std::ranges::all_of(container.devices, is_status_only);
  });
  if (!request.flaw.empty() || unserved == request.containers.end()) return request.flaw;
  return AboutContainer(unserved->name, FlawOfMissingCount(MissingCount(*unserved, status_only)));
}

}  // namespace gpuslice

#include "api/gang.h"

#include <fmt/format.h>

#include "base/text.h"
#include "model/gang.h"

namespace gpuslice {
namespace {

std::string GangNameOf(const Json& pod) {
  return FirstOf(
      {TextAt(pod, "metadata", "labels", kGroupLabel), TextAt(pod, "metadata", "labels", kPodGroupLabel)});
}

// 0 for none that is valid.
int GangSizeOf(const Json& pod) {
  const std::int64_t size =
      ParseInteger(Trim(AnnotationOf(pod, kGroupSizeAnnotation).value_or(""))).value_or(0);
  return size >= 1 && size <= Gang::kLargestSize ? static_cast<int>(size) : 0;
}

}  // namespace

std::shared_ptr<const Membership> ReadMembership(const Json& pod) {
  const std::string name = GangNameOf(pod);
  if (name.empty() || !FlawOfMembership(pod).empty()) return nullptr;
  return std::make_shared<const Membership>(
      TextAt(pod, "metadata", "namespace") + "/" + name, GangSizeOf(pod),
      name == TextAt(pod, "metadata", "labels", kGroupLabel) ? kGroupLabel : kPodGroupLabel);
}

Flaw FlawOfMembership(const Json& pod) {
  const std::optional<std::string_view> size = AnnotationOf(pod, kGroupSizeAnnotation);
  if (size && GangSizeOf(pod) == 0) {
    return Flaw(
        fmt::format(R"(the annotation {} is "{}")", kGroupSizeAnnotation, Printable(Shorten(*size, 40))),
        fmt::format("give the number of pods that start together, from 1 to {}", Gang::kLargestSize));
  }
  if (size && GangNameOf(pod).empty()) {
    return Flaw(fmt::format("the pod has the annotation {}, but names no group", kGroupSizeAnnotation),
                fmt::format("add the label {}: NAME", kGroupLabel));
  }
  if (!size && !TextOf(At(pod, "metadata", "labels", kGroupLabel)).empty()) {
    return Flaw(fmt::format("the pod has the label {}, but gives no size", kGroupLabel),
                fmt::format(R"(add the annotation {}: "N", with the number of pods that start together)",
                            kGroupSizeAnnotation));
  }
  return {};
}

int ReadPodGroupSize(const Json& pod_group) {
  return static_cast<int>(
      std::clamp<std::int64_t>(IntegerOf(At(pod_group, "spec", "minMember")).value_or(1), 1, INT32_MAX));
}

}  // namespace gpuslice

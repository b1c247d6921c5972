#include "webhook/mutation/conversion.h"

#include <fmt/format.h>

#include "api/pod.h"
#include "api/resize.h"
#include "api/resource_names.h"
#include "model/claim.h"

namespace gpuslice::webhook {
namespace {

JsonObject& ObjectAt(Json& parent, std::string_view key) {
  Json& member = parent.as_object()[key];
  return member.is_object() ? member.get_object() : member.emplace_object();
}

JsonArray& ArrayAt(JsonObject& parent, std::string_view key) {
  Json& member = parent[key];
  return member.is_array() ? member.get_array() : member.emplace_array();
}

JsonObject& ResourcesIn(Json& pod, std::size_t slot) { return ObjectAt(ContainerAt(pod, slot), "resources"); }

void RemoveNamed(JsonObject& parent, std::string_view key, std::string_view name) {
  JsonArray& list = ArrayAt(parent, key);
  list.erase(
      std::ranges::remove_if(list, [&](const Json& it) { return TextOf(At(it, "name")) == name; }).begin(),
      list.end());
  if (list.empty()) parent.erase(key);
}

// Continues "container NAME".
std::string WhyNotConvertible(const ContainerRequest& container, const Request& request,
                              const CardKinds& cards) {
  if (container.role == Role::kInit)
    return "is an init container, whose share a claim would keep for the pod's whole life";
  if (container.is_isolated) return "asks for a MIG instance";
  if (container.plain_nvidia) return "asks only for nvidia.com/gpu, which another plugin may serve";
  if (IsFraction(container.memory) && container.memory != Amount())
    return "asks for a percentage of a card's memory";
  if (container.together && std::ranges::count(request.containers, true, &ContainerRequest::together) > 1)
    return "must be on the same card as another";
  if (container.cards > 32) return "asks for more than the 32 cards that a claim can have";
  if (container.memory.kind != Amount::Kind::kBytes && !IsFraction(container.memory) && !cards.CommonUnits())
    return "counts its memory in a unit on which the nodes do not agree, or that no node has published yet";
  return "";
}

}  // namespace

std::string WhyNotConvertible(const Admitted& admitted, const CardKinds& cards) {
  const Json& pod = admitted.pod;
  if (!TextAt(pod, "spec", "nodeName").empty())
    return "it sets nodeName, and only a scheduler allocates claims";
  if (admitted.request.memory_ceiling > Bytes() || AnnotationOf(pod, kResizeAnnotation))
    return "it asks to be resized, which a claim cannot be";
  if (AnnotationOf(pod, "kubernetes.io/limit-ranger").value_or("").contains("gpu"))
    return "a LimitRange gives its containers GPU resources";
  if (admitted.ours.size() < admitted.request.containers.size())
    return "some of its containers use a spelling that is off";
  for (const ContainerRequest& container : admitted.ours) {
    const auto has_its_name = [&](const Json& entry) { return TextOf(At(entry, "name")) == container.name; };
    const std::string why = std::ranges::any_of(ItemsOf(At(pod, "spec", "resourceClaims")), has_its_name)
                                ? "has the name of one of the pod's resourceClaims"
                                : WhyNotConvertible(container, admitted.request, cards);
    if (!why.empty()) return AboutContainer(container.name, why);
  }
  return "";
}

Json Converted(const Admitted& admitted, const CardKinds& cards, std::string_view token) {
  Json pod = admitted.pod;
  JsonObject record;
  for (const ContainerRequest& container : admitted.ours) {
    JsonObject limits;
    JsonObject& resources = ResourcesIn(pod, container.slot);
    for (const GpuLimit& limit : GpuLimitsOf(*ContainersOf(admitted.pod)[container.slot])) {
      limits[limit.name] = std::to_string(limit.amount);
      for (const char* list : {"limits", "requests"}) {
        if (Json* amounts = resources.if_contains(list); amounts != nullptr && amounts->is_object())
          amounts->get_object().erase(limit.name);
      }
    }
    ArrayAt(resources, "claims").emplace_back(JsonObject{{"name", container.name}});
    ArrayAt(ObjectAt(pod, "spec"), "resourceClaims")
        .emplace_back(
            JsonObject{{"name", container.name},
                       {"resourceClaimName", fmt::format("gpuslice-{}-{}", token, container.name)}});
    JsonObject entry = {{"limits", limits}};
    if (!IsFraction(container.memory))
      entry["bytes"] = Resolve(container.memory, {}, cards.CommonUnits().value_or(Units())).count();
    record[container.name] = std::move(entry);
  }
  ObjectAt(pod.at("metadata"), "annotations")[kConvertedAnnotation] = ToText(record);
  return pod;
}

Json Unconverted(Json pod) {
  if (!AnnotationOf(pod, kConvertedAnnotation)) return pod;
  const Json record = ParseJson(AnnotationOf(pod, kConvertedAnnotation).value_or("")).value_or(nullptr);
  const Pod read = ReadPod(pod);
  for (const PodClaim& entry : ClaimsOf(read)) {
    if (!entry.is_converted) continue;
    const std::size_t slot = entry.users.front().slot;
    RemoveNamed(ResourcesIn(pod, slot), "claims", entry.name);
    ChangeResources(ContainerAt(pod, slot), [&](JsonObject& list) {
      for (const auto& limit : MembersOf(At(record, entry.name, "limits"))) list[limit.key()] = limit.value();
    });
    RemoveNamed(ObjectAt(pod, "spec"), "resourceClaims", entry.name);
  }
  ObjectAt(pod.at("metadata"), "annotations").erase(kConvertedAnnotation);
  return pod;
}

}  // namespace gpuslice::webhook

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/json.h"
#include "model/pod.h"

// The parts of Kubernetes objects that every spelling reads.
namespace gpuslice {

using TextMap = std::map<std::string, std::string>;

inline constexpr const char* kDefaultScheduler = "default-scheduler";

// What one spelling reads from one container.
struct ContainerReading {
  std::optional<ContainerRequest> request;  // None if it asks for nothing in that spelling.
  Flaw flaw;                                // Continues the sentence "container NAME ...".
};

enum class Stage : std::uint8_t { kBooked, kGranted };

// A resource list's entry, or none. One that is not a quantity reads as the largest, so it never books too
// little.
std::optional<std::int64_t> QuantityAt(const Json& resources, std::string_view name);

// kubectl shows what was written, and 32Gi reads better than 34359738368.
std::string ToQuantity(Bytes size);

// In any system's spelling, known to us or not.
inline bool IsNameOfSomeGpu(std::string_view resource) {
  return resource.contains("gpu") || resource.contains("cuda") || resource.starts_with("nvidia.com/");
}

// A container's amount of an extended resource, whose limit and request are always equal.
std::optional<std::int64_t> LimitOf(const Json& container, std::string_view resource);

// Whether an init container keeps running beside the pod's others.
inline bool IsSidecar(const Json& container) { return TextOf(At(container, "restartPolicy")) == "Always"; }

// A pod's init containers and then its others, so that each is at its slot.
std::vector<const Json*> ContainersOf(const Json& pod);

// "container NAME" and the rest of the sentence.
std::string AboutContainer(std::string_view name, std::string_view rest);
Flaw AboutContainer(std::string_view name, const Flaw& flaw);

// The JSON pointer, within a pod, of the container in this slot.
std::string ContainerPath(std::size_t slot, std::size_t init_containers);

Json& ContainerAt(Json& pod, std::size_t slot);

// Calls `change` with the limits and with the requests of a container that has resources.
void ChangeResources(Json& container, const std::function<void(JsonObject&)>& change);

// An object's annotation, or none.
std::optional<std::string_view> AnnotationOf(const Json& object, std::string_view key);

// The entry of this type in an object's status.conditions, or null.
const Json& ConditionOf(const Json& object, std::string_view type);

JsonObject ToJson(const TextMap& entries);
TextMap ToTextMap(const Json& object);

// The entry, or "".
std::string ValueOf(const TextMap& map, const std::string& key);

// The ascending positions of the request's containers in this spelling.
std::vector<std::size_t> ContainersIn(const Request& request, Spelling spelling);

// No card has a million of any unit, so such a bare count is a size like 16Gi.
inline bool IsSizeNotCount(std::int64_t amount) { return Bytes(amount) >= MiB(1); }

// These return the flaw of such an amount, if it has one.
Flaw FlawOfMebibytes(std::string_view resource, std::int64_t amount);
Flaw FlawOfPercentage(std::string_view resource, std::int64_t amount);

// The flaw of a container for which the kubelet would not call Allocate without the resource `count`.
Flaw FlawOfMissingCount(std::string_view count);

// The first that is not empty.
std::string FirstOf(std::initializer_list<std::string> texts);

}  // namespace gpuslice

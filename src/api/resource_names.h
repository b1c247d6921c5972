#pragma once

#include <span>

#include "api/fields/fields.h"

// The resource names by which containers ask for a GPU in every spelling, and the names that miss them.
namespace gpuslice {

struct GpuResource {
  enum class Kind : std::uint8_t { kCount, kMemory, kPercentage, kCompute, kOther };

  std::string_view name;
  Spelling spelling;
  Kind kind;

  [[nodiscard]] bool IsMemory() const { return kind == Kind::kMemory || kind == Kind::kPercentage; }
};

struct GpuLimit : GpuResource {
  std::int64_t amount = 0;
};

// The one list of them. A test holds the chart's copies to it.
std::span<const GpuResource> GpuResources();

bool IsGpuResource(std::string_view name);

// Those that the container gives, also as 0.
std::vector<GpuLimit> GpuLimitsOf(const Json& container);

// What comes before the slash of a resource, label or annotation, or "".
std::string_view DomainOf(std::string_view name);

// Whether the name is in the domain gpuslice.io, or in a misspelling of that.
bool ResemblesOurDomain(std::string_view name);

// Whether at most two added, dropped or replaced characters make one the other, in any letter case.
bool IsNearMiss(std::string_view typed, std::string_view name);

// The flaw of a pod with a resource that is meant as ours but is not, if it has one.
Flaw FlawOfResourceNames(const Json& pod);

// The GPU resource, in any spelling, that this other name was probably meant as. Else "".
std::string_view GpuResourceMeantBy(std::string_view name);

// For each resource that looks like one of another spelling but is not, a sentence that continues "container
// NAME ...". NVIDIA's own resources, such as MIG devices, are none of these.
std::vector<std::string> UnknownResourcesOf(const Json& container);

}  // namespace gpuslice

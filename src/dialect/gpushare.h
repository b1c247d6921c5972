#pragma once

#include "dialect/fields.h"
#include "model/node.h"
#include "model/pod.h"

// The spelling of Alibaba's gpushare.
namespace gpuslice::gpushare {

inline constexpr const char* kMemory = "aliyun.com/gpu-mem";
inline constexpr const char* kCount = "aliyun.com/gpu-count";

// These name both pod annotations and container variables.
inline constexpr const char* kPrefix = "ALIYUN_COM_GPU_MEM_";
inline constexpr const char* kIndex = "ALIYUN_COM_GPU_MEM_IDX";
inline constexpr const char* kPodAmount = "ALIYUN_COM_GPU_MEM_POD";
inline constexpr const char* kContainerAmount = "ALIYUN_COM_GPU_MEM_CONTAINER";
inline constexpr const char* kCardSize = "ALIYUN_COM_GPU_MEM_DEV";
inline constexpr const char* kAssigned = "ALIYUN_COM_GPU_MEM_ASSIGNED";
inline constexpr const char* kAssumeTime = "ALIYUN_COM_GPU_MEM_ASSUME_TIME";

ContainerReading ReadContainer(const Json& container);

// Where gpushare's annotations put the pod's containers of this spelling.
std::optional<Placement> ReadPlacement(const Json& pod, const Request& request);

// Sets the cards and the unit of a node that gpushare's plugin serves. That plugin publishes neither, so the
// cards are equal shares of the capacity, and the unit is the one that makes them a plausible size.
void ReadCards(const Json& capacity, Node& node);

// The unit in which a card of `size` was given as kCardSize.
std::optional<MemoryUnit> UnitOfCardSize(std::string_view given, Bytes size);

// gpushare's annotations for a located placement, but for kAssumeTime. Empty for a pod of other spellings.
TextMap Annotations(const Request& request, const Placement& located, const Node& node, bool assigned);

TextMap Variables(const ContainerRequest& container, const Card& card, MemoryUnit unit);

}  // namespace gpuslice::gpushare

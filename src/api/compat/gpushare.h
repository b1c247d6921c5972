#pragma once

#include "api/fields/fields.h"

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

// Adds where gpushare's annotations put the pod's containers of this spelling.
void ReadPlacement(const Json& pod, const Request& request, Placement& placement);

// Sets the cards and the unit of a node that gpushare's plugin serves. That plugin publishes neither, so the
// cards are equal shares of the capacity, and the unit is the one that makes them a plausible size.
void ReadCards(const Json& capacity, Node& node);

// The unit in which a card of `size` was given as kCardSize.
std::optional<MemoryUnit> UnitOfCardSize(std::string_view given, Bytes size);

// gpushare's annotations for a located placement, but for kAssumeTime. Empty for a pod of other spellings.
TextMap Annotations(const Request& request, const Placement& located, const Node& node, Stage stage);

TextMap Variables(const ContainerRequest& container, const Card& card, Units units);

// On a node with this label set to true, containers of this spelling get kIsolationOff=true.
inline constexpr const char* kIsolationOffLabel = "cgpu.disable.isolation";
inline constexpr const char* kIsolationOff = "CGPU_DISABLE";

// Operators close cards with a ConfigMap unhealthy-gpu-<node> in this namespace.
inline constexpr const char* kWithdrawalsNamespace = "kube-system";

struct Withdrawal {
  std::string node;
  std::vector<std::string> cards;
  std::string unread;  // An entry that is not a number, if there is one.
};

// None for any other ConfigMap.
std::optional<Withdrawal> ReadWithdrawal(const Json& config_map);

}  // namespace gpuslice::gpushare

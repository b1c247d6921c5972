#pragma once

#include "api/fields/fields.h"

// Pods as the models see them. The sums here are worked out apart from the product's, which they check.
namespace gpuslice::simulation {

inline constexpr const char* kGpus = "gpuslice.io/gpus";
inline constexpr const char* kGpushareMemory = "aliyun.com/gpu-mem";
inline constexpr const char* kResize = "gpuslice.io/resize";

// What a workload's pods ask for.
struct Shape {
  enum class Route : std::uint8_t { kExtender, kNodeName, kOtherScheduler };

  std::vector<int> gibibytes;  // Of each container, on each of its cards.
  bool starts_with_init = false;
  int cards = 1;
  bool asks_gpushare = false;
  bool asks_ours = true;
  bool has_claim = false;    // In place of either. It then has one container.
  bool is_isolated = false;  // It then has one container, which asks for whole slices of one card.
  int priority = 0;
  int cores = 0;  // 0 or 1.
  Route route = Route::kExtender;
  bool has_fixed_name = false;
  std::string team = "default";  // The namespace.
  std::string gang;
  int gang_size = 0;
  std::string controller;  // Its UID. Only a pod that has one can be moved.
};

// A team's ResourceQuota, in GiB.
struct TeamQuota {
  int figure = 0;
  int borrow_limit = 0;
};

using Cards = std::map<std::string, std::set<std::string>>;  // UUIDs or InstanceIds by container.
using Gibibytes = std::map<std::string, int>;                // By UUID. Use is also counted by SliceKey.

inline constexpr int kSliceGibibytes = 4;
inline bool IsOnDemand(const std::string& card) { return card.ends_with('m'); }
inline std::string SliceKey(const std::string& card, int slice) { return card + "#" + std::to_string(slice); }

struct ApiPod {
  std::string uid;
  std::string name;
  Shape shape;
  std::string node;
  std::string phase = "Pending";
  bool is_unschedulable = false;
  bool lacks_devices = false;  // On some node, by kube-scheduler's count of claims.
  bool is_deleting = false;
  TextMap annotations;
  // The API server fills these in.
  Cards record;  // For a pod with a claim, what that was last allocated.
  std::string json;
};

// A pod's own ResourceClaim. It has the pod's UID as its name.
struct ApiClaim {
  std::string name;
  Shape shape;
  std::string node;  // Empty unless it is allocated.
  std::set<std::string> cards;
  bool is_reserved = false;
  std::size_t version = 0;  // The API server fills this in.
};

inline bool HasEnded(const ApiPod& pod) { return pod.phase == "Succeeded" || pod.phase == "Failed"; }
inline std::string ContainerName(std::size_t position) { return "c" + std::to_string(position); }
inline bool IsInit(const Shape& shape, std::size_t position) {
  return shape.starts_with_init && position == 0;
}

// What the kubelet calls Allocate for.
Counts DevicesOf(const Shape& shape, std::size_t position);

// With all its containers on the same card.
int PeakOf(const Shape& shape);

// Adds the pod's peak on each of these cards.
void AddUse(Gibibytes& used, const Shape& shape, const Cards& cards);

// How many such pods fit one card. Others' bookings are in `used`.
int CopiesThatFit(const Shape& shape, const std::string& card, int size, Gibibytes& used);

// Whether all its containers fit on the same cards.
bool Fits(const Shape& shape, const Gibibytes& sizes, Gibibytes used);

// The pod with the size that its annotation asks for. Only its last container is ever resized.
Shape Wished(const ApiPod& pod);

std::string JsonOf(const ApiPod& pod, std::size_t version);
std::string JsonOf(const std::string& team, const TeamQuota& quota);
std::string JsonOf(const ApiClaim& claim);
Cards RecordIn(const TextMap& annotations);
std::string ToString(const Cards& cards);

}  // namespace gpuslice::simulation

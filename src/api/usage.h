#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "model/bytes.h"

// The memory and the time that are really used on a node. They change too often to be stored, so its agent is
// asked.
namespace gpuslice {

inline constexpr const char* kUsageRoute = "/usage";

// On one card. The figures are the container's own word.
struct ContainerUse {
  std::string pod_uid;
  std::string container;
  std::string card;
  Bytes used;
  Bytes peak;
  std::int64_t refusals = 0;
};

// A container's time on one card.
struct GpuTime {
  std::string pod_uid;
  std::string container;
  std::string card;
  double busy_seconds = 0;        // In all.
  double busy_ratio = 0;          // In the last second.
  std::int64_t idle_seconds = 0;  // Since it may last have used the card, or else since it started.
};

// Of two containers or cards.
inline GpuTime Together(const std::optional<GpuTime>& some, const GpuTime& more) {
  const GpuTime sum = some.value_or(GpuTime{.idle_seconds = more.idle_seconds});
  return {.busy_seconds = sum.busy_seconds + more.busy_seconds,
          .busy_ratio = sum.busy_ratio + more.busy_ratio,
          .idle_seconds = std::min(sum.idle_seconds, more.idle_seconds)};
}

// These two take either of those.
template <class Use>
bool IsUseOf(const Use& use, const std::string& pod_uid, const std::string& container,
             const std::string& card) {
  return use.pod_uid == pod_uid && use.container == container && use.card == card;
}
template <class Use>
std::optional<Use> FindUse(const std::vector<Use>& all, const std::string& pod_uid,
                           const std::string& container, const std::string& card) {
  const auto found =
      std::ranges::find_if(all, [&](const Use& use) { return IsUseOf(use, pod_uid, container, card); });
  return found != all.end() ? std::optional(*found) : std::nullopt;
}

inline std::int64_t Percent(double ratio) { return std::llround(100 * ratio); }

struct NodeUse {
  std::string node;
  std::map<std::string, Bytes> cards;         // By UUID, as NVML gives it.
  std::vector<ContainerUse> containers;       // Those under the memory limit, enforced or observed.
  std::map<std::string, double> busy_ratios;  // By UUID, as NVML gives it.
  std::vector<GpuTime> times;
};

std::string WriteUse(const NodeUse& use);

// None for anything but this node's report: a loopback address, or a stale one, can lead to another's.
std::optional<NodeUse> ReadUse(std::string_view text, const std::string& node);

}  // namespace gpuslice

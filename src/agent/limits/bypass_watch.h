#pragma once

#include "agent/devices/card_state.h"
#include "agent/limits/readings.h"
#include "agent/limits/share_files.h"

namespace gpuslice::agent {

// Finds containers that seem to use their card without the limiter. NVML does not show the agent other
// containers' processes, so it goes by two facts together: the limiter has not reached the container, and
// since the container started, memory has appeared on its card that no limiter accounts for. No I/O happens
// here.
class BypassWatch {
 public:
  struct Suspect {
    const Pod* pod = nullptr;
    CardUsage card;
  };

  // Whether the limiter may have missed the container's programs.
  static bool IsSuspect(const Pod& pod, const CardUsage& card);

  // Call it once a second. It returns, for each suspect, the memory that has appeared since it became one.
  std::vector<Bytes> Take(const std::vector<Suspect>& suspects, const Readings& readings);

 private:
  struct Watched {
    Bytes before;  // Foreign memory that the card had already.
    ForeignMemory unexplained;
  };

  std::map<std::pair<std::string, std::string>, Watched> watched_;  // By the container's folder and its card.
};

}  // namespace gpuslice::agent

#pragma once

#include "base/json.h"

// Where the memory limit's files go in a container, beside the pod's own mounts.
namespace gpuslice {

inline constexpr const char* kUsualLimiterFolder = "/usr/local/gpuslice";
inline constexpr const char* kPreloadPath = "/etc/ld.so.preload";
inline constexpr const char* kPreloadVariable = "LD_PRELOAD";
// On a pod: the libraries that its image's own ld.so.preload names.
inline constexpr const char* kPreloadAnnotation = "gpuslice.io/preload";

struct LimiterPlace {
  // Empty if the pod's mounts leave none. A mount inside a read-only volume would stop the container, and one
  // of the pod's inside ours could replace a file.
  std::string folder = kUsualLimiterFolder;
  // The pod mounts its own ld.so.preload, as tracing injectors make it do. Of two mounts at one path either
  // can win, so the library is loaded by LD_PRELOAD instead.
  bool needs_variable = false;
  bool sets_variable = false;  // The container's spec does, and that wins over the agent's value.
  bool names_library = false;  // In that value.

  [[nodiscard]] std::string Library() const { return folder + "/libgpuslice-limit.so"; }
  // Why the library could not be loaded, and how to mend that. Else "". It continues "container NAME".
  [[nodiscard]] std::string Flaw() const;
};

LimiterPlace PlaceLimiterIn(const Json& container);

std::vector<std::string> PreloadsOf(const Json& pod);

}  // namespace gpuslice

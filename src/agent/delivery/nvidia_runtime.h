#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

// How NVIDIA's container runtime is set up on this node.
namespace gpuslice::agent {

// Outside its cdi mode, the runtime takes bare UUIDs. In that mode it looks them up in its default CDI kind,
// and the GPU Operator's default kind has no device but "all".
enum class RuntimeMode : std::uint8_t { kDetect, kCdi, kOther };

// The kind whose devices the runtime describes on the spot, with no specification on the node.
inline constexpr const char* kRuntimeCdiKind = "runtime.nvidia.com/gpu";

struct RuntimeOptions {
  RuntimeMode mode = RuntimeMode::kDetect;
  std::string host_root;  // Where the agent sees the host's /dev and /run. Empty if it does not.
  // The agent's container asked for all cards, and its variable still says so. CDI would have changed it to
  // void.
  bool agent_is_without_cdi = false;
};

// Takes detect, and the names of the modes in the toolkit's config.toml.
Result<RuntimeMode> ParseRuntimeMode(std::string_view name);

// Whether a pod of this RuntimeClass must name its cards as devices of kRuntimeCdiKind. It reads the node's
// files at each call, because the operator can write them after the agent has started.
bool NeedsCdiNames(std::string_view runtime_class, const RuntimeOptions& options);

}  // namespace gpuslice::agent

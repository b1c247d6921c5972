#include "agent/delivery/nvidia_runtime.h"

#include <fmt/format.h>

#include <filesystem>

#include "agent/state/state_files.h"
#include "base/files.h"
#include "base/text.h"

namespace gpuslice::agent {
namespace {

// The operator's toolkit writes it while CDI is on.
bool HasOperatorsCdiSpec(const std::string& host_root) {
  if (host_root.empty()) return false;
  const std::string folder = host_root + "/var/run/cdi/";
  return std::ranges::any_of(NamesIn(folder), [&](const std::string& name) {
    return (name.ends_with(".yaml") || name.ends_with(".json")) &&
           ReadFile(folder + name, 4).value_or("").contains("management.nvidia.com/gpu");
  });
}

}  // namespace

Result<RuntimeMode> ParseRuntimeMode(std::string_view name) {
  const std::string mode = Lowercase(Trim(name));
  if (mode == "detect") return RuntimeMode::kDetect;
  if (mode == "cdi") return RuntimeMode::kCdi;
  if (mode == "auto" || mode == "legacy") return RuntimeMode::kOther;
  return InvalidError(fmt::format(R"(--nvidia-runtime-mode is detect, cdi, auto or legacy, not "{}")", name));
}

bool NeedsCdiNames(std::string_view runtime_class, const RuntimeOptions& options) {
  // The toolkit's handlers of these two names keep their modes, whatever its configuration says.
  if (runtime_class == "nvidia-legacy") return false;
  if (options.mode != RuntimeMode::kDetect) return options.mode == RuntimeMode::kCdi;
  return (runtime_class == "nvidia-cdi" || !options.agent_is_without_cdi) &&
         HasOperatorsCdiSpec(options.host_root);
}

}  // namespace gpuslice::agent

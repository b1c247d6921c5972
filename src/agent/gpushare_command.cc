#include "agent/gpushare_command.h"

#include <algorithm>
#include <array>

namespace gpuslice::agent {
namespace {

constexpr std::string_view kOldProgram = "gpushare-device-plugin-v2";
constexpr auto kOldSwitches = std::to_array<std::string_view>(
    {"logtostderr", "alsologtostderr", "health-check", "mps", "query-kubelet"});
constexpr auto kOldValueFlags = std::to_array<std::string_view>(
    {"v", "vmodule", "stderrthreshold", "log_dir", "log_backtrace_at", "kubelet-address", "kubelet-port",
     "client-cert", "client-key", "token", "timeout"});

// "v" of "-v", "--v" and "--v=5". Empty for what is not a flag.
std::string_view FlagName(std::string_view argument) {
  if (!argument.starts_with('-')) return "";
  argument.remove_prefix(argument.starts_with("--") ? 2 : 1);
  return argument.substr(0, argument.find('='));
}

bool IsGpusharesAlone(std::string_view argument) {
  const std::string_view name = FlagName(argument);
  return std::ranges::contains(kOldSwitches, name) || std::ranges::contains(kOldValueFlags, name) ||
         argument.starts_with("-memory-unit");
}

}  // namespace

CommandLine TranslateGpushareCommand(std::span<const char* const> arguments) {
  const bool has_old_name = !arguments.empty() && std::string_view(arguments[0]).ends_with(kOldProgram);
  if (!has_old_name && std::ranges::none_of(arguments, IsGpusharesAlone))
    return {.arguments = {arguments.begin(), arguments.end()}};

  CommandLine line{.arguments = {arguments[0]}};
  // The old DaemonSet does not mount the folder that the memory limit needs.
  if (has_old_name) line.arguments.insert(line.arguments.end(), {"--card-size=total", "--memory-limit=off"});
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const std::string_view argument = arguments[i];
    const std::string_view name = FlagName(argument);
    const auto take_value = [&] {
      if (argument.contains('=')) return std::string(argument.substr(argument.find('=') + 1));
      return std::string(++i < arguments.size() ? arguments[i] : "");
    };
    if (name == "memory-unit") {
      // Pods on such a node count in GiB, even if the flag says "mib".
      const std::string unit = take_value();
      line.arguments.emplace_back(unit == "MiB" ? "--memory-unit=MiB" : "--memory-unit=GiB");
      if (unit != "MiB" && unit != "GiB") {
        line.warnings.push_back("--memory-unit \"" + unit +
                                "\" means GiB, as it does to gpushare's plugin; write GiB or MiB");
      }
    } else if (std::ranges::contains(kOldValueFlags, name)) {
      take_value();
    } else if (!std::ranges::contains(kOldSwitches, name)) {
      line.arguments.emplace_back(argument);
    }
  }
  return line;
}

}  // namespace gpuslice::agent

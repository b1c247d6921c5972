#pragma once

#include <string_view>

// The agent's child process, which makes all its NVML calls. A call can block for good, and NVML keeps a card
// open until it is shut down. Ending the process cures both.
//
// It writes one JSON object a line: "error" or "count" once, and then for each card a "report" every second,
// each "xid", and a "warning" where Xids cannot be had. For an order with a task it writes one "answer" in
// their place.
namespace gpuslice::agent {

inline constexpr std::string_view kNvmlHelperFlag = "--nvml-helper";

// `order` is what NvmlProcess has written. It ends when its input is closed.
[[noreturn]] void RunNvmlHelper(std::string_view order);

}  // namespace gpuslice::agent

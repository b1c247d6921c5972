#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// Logging to stderr, one line a message, from any thread.
namespace gpuslice::log {

// Takes debug, info, warn or error, and gpushare's trace, warning and alert. Call it once.
Result<> Start(std::string_view level);

void Debug(std::string_view message);
void Info(std::string_view message);
void Warn(std::string_view message);
void Error(std::string_view message);

// A problem that a loop meets again and again: it is logged when it appears or changes, and when it ends.
class RecurringProblem {
 public:
  explicit RecurringProblem(std::string recovery_message) : recovery_message_(std::move(recovery_message)) {}
  void Report(const std::string& problem);
  void Clear();

 private:
  std::string recovery_message_;
  std::string current_;
};

}  // namespace gpuslice::log

#include "base/log.h"

#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log.h>

#include <array>
#include <atomic>

#include "base/text.h"

namespace gpuslice::log {
namespace {

enum class Level : std::uint8_t { kDebug, kInfo, kWarn, kError };

std::atomic<Level> threshold = Level::kInfo;

void Write(Level level, absl::LogSeverity severity, std::string_view message) {
  if (level >= threshold) LOG(LEVEL(severity)).AtLocation("gpuslice", 0) << Printable(message);
}

}  // namespace

Result<> Start(std::string_view level) {
  static constexpr auto kNames = std::to_array<std::pair<std::string_view, Level>>({
      {"trace", Level::kDebug},
      {"debug", Level::kDebug},
      {"info", Level::kInfo},
      {"warn", Level::kWarn},
      {"warning", Level::kWarn},
      {"error", Level::kError},
      {"alert", Level::kError},
  });
  for (const auto& [name, value] : kNames) {
    if (!EqualsIgnoreCase(name, Trim(level))) continue;
    threshold = value;
    absl::InitializeLog();
    absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
    return {};
  }
  return InvalidError("\"" + std::string(level) + "\" is not a log level",
                      "set --log-level or LOG_LEVEL to debug, info, warn or error");
}

void Debug(std::string_view message) { Write(Level::kDebug, absl::LogSeverity::kInfo, message); }
void Info(std::string_view message) { Write(Level::kInfo, absl::LogSeverity::kInfo, message); }
void Warn(std::string_view message) { Write(Level::kWarn, absl::LogSeverity::kWarning, message); }
void Error(std::string_view message) { Write(Level::kError, absl::LogSeverity::kError, message); }

void RecurringProblem::Report(const std::string& problem) {
  if (problem != current_) Warn(problem);
  current_ = problem;
}

void RecurringProblem::Clear() {
  if (!current_.empty()) Info(recovery_message_);
  current_.clear();
}

}  // namespace gpuslice::log

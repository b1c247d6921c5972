#pragma once

#include <chrono>
#include <mutex>
#include <stop_token>

#include "kube/config.h"

namespace gpuslice::kube {

struct Credentials {
  std::string authorization;  // The header's value, or empty.
  Pem certificate;
  Pem key;
};

// A Config with its credentials kept fresh. Shared by a program's clients, and safe from any thread.
class Login {
 public:
  explicit Login(Config config) : config_(std::move(config)) {}

  [[nodiscard]] const Config& config() const { return config_; }

  // Reads a token file each time. None if the exec plugin must run first, for which it never waits.
  std::optional<Result<Credentials>> AtHand();

  // The same, but it runs the exec plugin if need be, or waits for the run that another caller began.
  Result<Credentials> Current(const std::stop_token& stop);

  // The server refused `credentials`, so the exec plugin is asked again.
  void Refused(const Credentials& credentials);

 private:
  Result<Credentials> FromPlugin(const ExecPlugin& plugin, const std::stop_token& stop);

  const Config config_;
  std::mutex one_run_at_a_time_;
  std::mutex mutex_;  // For the two below.
  std::optional<Credentials> from_plugin_;
  std::chrono::system_clock::time_point expiry_;
};

}  // namespace gpuslice::kube

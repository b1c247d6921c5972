#pragma once

#include <condition_variable>
#include <thread>

#include "agent/limits/readings.h"
#include "agent/settings.h"

namespace gpuslice::agent {

// Serves the probes, /metrics and /usage. The agent works without them, so a port that is taken only draws a
// warning. Containers' files are never read on the thread that answers probes.
class MetricsServer {
 public:
  explicit MetricsServer(const Settings& settings);
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;
  ~MetricsServer();

  // As IP:PORT, or "" if it does not listen.
  [[nodiscard]] std::string Address() const;

  void SetWhyNotReady(std::string why);

  // Until then it reports no cards.
  void Show(std::shared_ptr<const NodeState> state);

 private:
  struct Question {
    bool wants_metrics = false;
    http::Respond respond;
  };

  void Queue(const http::Request& request, const http::Respond& respond);
  void Run(const std::stop_token& stop);

  const Settings& settings_;
  std::unique_ptr<http::Server> server_;  // Before the questions, which must not outlive it.
  std::mutex mutex_;
  std::condition_variable_any asked_;
  std::string why_not_ready_ = "starting";
  std::shared_ptr<const NodeState> state_;
  std::vector<Question> questions_;
  Thread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

}  // namespace gpuslice::agent

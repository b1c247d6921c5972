#include "agent/metrics_server.h"

#include <fmt/format.h>

#include "base/log.h"
#include "base/text.h"
#include "base/url.h"
#include "http/health.h"

namespace gpuslice::agent {

MetricsServer::MetricsServer(const Settings& settings) : settings_(settings) {
  const http::Handler queue = std::bind_front(&MetricsServer::Queue, this);
  const auto why_not_ready = [this] {
    const std::scoped_lock lock(mutex_);
    return why_not_ready_;
  };
  auto server = http::ServeProbes(settings.health_address, settings.health_port, why_not_ready,
                                  {{http::kMetricsRoute, queue}, {kUsageRoute, queue}});
  if (server) {
    server_ = std::move(*server);
  } else {
    log::Warn(server.error().Text() +
              "; going on without /readyz and /metrics, which --health-port can move");
  }
}

MetricsServer::~MetricsServer() {
  if (server_) server_->Stop();
}

std::string MetricsServer::Address() const {
  const std::string host = settings_.health_address == "localhost" ? "127.0.0.1" : settings_.health_address;
  return server_ ? fmt::format("{}:{}", HostInUrl(host), server_->Port()) : "";
}

void MetricsServer::SetWhyNotReady(std::string why) {
  const std::scoped_lock lock(mutex_);
  why_not_ready_ = std::move(why);
}

void MetricsServer::Show(std::shared_ptr<const NodeState> state) {
  const std::scoped_lock lock(mutex_);
  state_ = std::move(state);
}

void MetricsServer::Queue(const http::Request& request, const http::Respond& respond) {
  constexpr std::size_t kMostQuestions = 64;
  const std::scoped_lock lock(mutex_);
  if (questions_.size() >= kMostQuestions) {
    respond({.status = 503, .body = "64 calls are waiting already; check the disk of --state-dir\n"});
    return;
  }
  questions_.push_back({.wants_metrics = request.path == http::kMetricsRoute, .respond = respond});
  asked_.notify_one();
}

void MetricsServer::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (asked_.wait(lock, stop, [this] { return !questions_.empty(); })) {
    const std::vector<Question> questions = std::exchange(questions_, {});
    const std::shared_ptr<const NodeState> state = state_;
    http::Metrics metrics("agent", why_not_ready_.empty());
    lock.unlock();
    const Readings readings = state ? TakeReadings(*state, settings_.limits.folder)
                                    : Readings{.node = {.name = settings_.node_name}};
    AddMetrics(readings, metrics);
    for (const Question& question : questions) {
      question.respond(question.wants_metrics ? metrics.Reply()
                                              : http::Response{.content_type = "application/json",
                                                               .body = WriteUse(UseIn(readings))});
    }
    lock.lock();
  }
}

}  // namespace gpuslice::agent

#pragma once

#include "http/server.h"
#include "scheduler/extender/binder.h"
#include "scheduler/extender/telemetry.h"

namespace gpuslice::scheduler {

// The scheduler's HTTP routes. kube-scheduler drops the body of any reply but a 200, so the verbs
// answer 200 to everything, with the reason in the reply.
class Routes {
 public:
  Routes(SchedulerCache& cache, ClaimClient& claims, Binder& binder, const Informers& informers,
         Telemetry& telemetry, bool may_free_cards)
      : cache_(cache),
        claims_(claims),
        binder_(binder),
        informers_(informers),
        telemetry_(telemetry),
        may_free_cards_(may_free_cards) {}

  void Handle(const http::Request& request, const http::Respond& respond) const;

 private:
  [[nodiscard]] Result<Json> Accept(const http::Request& request) const;
  void Filter(const http::Request& request, const http::Respond& respond) const;
  [[nodiscard]] std::string Prioritize(const http::Request& request) const;
  [[nodiscard]] std::string Preempt(const http::Request& request) const;
  void Bind(const http::Request& request, const http::Respond& respond) const;
  [[nodiscard]] std::string Inspect(const std::string& only_node) const;
  [[nodiscard]] http::Response Get(const std::string& path) const;

  SchedulerCache& cache_;
  ClaimClient& claims_;
  Binder& binder_;
  const Informers& informers_;
  Telemetry& telemetry_;
  const bool may_free_cards_;
};

}  // namespace gpuslice::scheduler

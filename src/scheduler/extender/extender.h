#pragma once

#include "scheduler/autoscaling/autoscaler.h"
#include "scheduler/controllers/claim_creator.h"
#include "scheduler/controllers/claim_reviewer.h"
#include "scheduler/controllers/gang_starter.h"
#include "scheduler/controllers/preemptor.h"
#include "scheduler/controllers/requeuer.h"
#include "scheduler/controllers/resize_booker.h"
#include "scheduler/controllers/room_keeper.h"
#include "scheduler/controllers/scheduler_lease.h"
#include "scheduler/controllers/volume_reserver.h"
#include "scheduler/extender/routes.h"

namespace gpuslice::scheduler {

// Everything that kube-scheduler's calls need, and what is shown of it.
class Extender {
 public:
  Extender(const std::shared_ptr<kube::Login>& login, std::unique_ptr<Policy> policy, const Options& options,
           const AutoscalingOptions& autoscaling = {});
  Extender(const Extender&) = delete;
  Extender& operator=(const Extender&) = delete;
  ~Extender();

  // Stop these servers before this is destroyed, and destroy them afterwards.
  Result<std::unique_ptr<http::Server>> Listen(const std::string& address, int port);
  Result<std::unique_ptr<http::Server>> ServePage(const std::string& address, int port);

  // What the first of those serves.
  void Handle(const http::Request& request, const http::Respond& respond) const {
    routes_.Handle(request, respond);
  }

  // Call it regularly.
  void Tick();

  [[nodiscard]] SchedulerCache& cache() { return cache_; }
  [[nodiscard]] std::string WhyNotReady() const { return informers_.WhyNotReady(); }
  [[nodiscard]] http::Response Scrape() const { return telemetry_.Scrape(); }

 private:
  void TendClaims();
  void RemoveLeftovers();
  void Report(const report::Selection& selection, std::function<void(Result<report::Status>)> done);

  SchedulerCache cache_;
  Informers informers_;
  kube::Client client_;
  kube::Client agents_;  // It has no credentials, and its paths start with the agent's address.
  SchedulerLease lease_;
  ClaimClient claims_{cache_, client_};
  Binder binder_{cache_, client_, claims_};
  ClaimCreator claim_creator_{cache_, client_};
  ClaimReviewer claim_reviewer_{cache_, informers_.directory()};
  Requeuer requeuer_{cache_, client_};
  ResizeBooker resizes_{cache_, client_};
  RoomKeeper kept_{cache_, client_};
  VolumeReserver volumes_{cache_, client_};
  PendingReasons pending_{cache_, kube::PosterOn(client_)};
  Evictor evictor_;
  Defragmenter defragmenter_;
  GangStarter gangs_{cache_, client_, evictor_, defragmenter_};
  Preemptor preemptor_{cache_, evictor_, defragmenter_};
  const std::unique_ptr<Autoscaler> autoscaler_;  // Null while that is off.
  SchedulerLease autoscaling_lease_;
  Time next_removal_;  // Of what autoscaling has left behind.
  Telemetry telemetry_{cache_, informers_, pending_, defragmenter_, autoscaler_.get()};
  const Routes routes_;
  Thread preempting_;
  Thread autoscaling_;
};

}  // namespace gpuslice::scheduler

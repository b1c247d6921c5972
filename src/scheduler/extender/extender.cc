#include "scheduler/extender/extender.h"

#include "base/threads.h"
#include "model/quoted.h"
#include "report/web/page.h"
#include "report/web/usage_client.h"
#include "scheduler/autoscaling/leftovers.h"

namespace gpuslice::scheduler {

Extender::Extender(const std::shared_ptr<kube::Login>& login, std::unique_ptr<Policy> policy,
                   const Options& options, const AutoscalingOptions& autoscaling)
    : cache_(std::move(policy), options),
      informers_(login, cache_),
      client_(login),
      agents_(std::make_shared<kube::Login>(kube::Config{.server = "http://", .is_direct = true})),
      lease_(options.scheduler_lease, client_),
      evictor_(cache_, client_, options.preemption),
      defragmenter_(cache_, client_, evictor_, informers_.directory(), options),
      autoscaler_(autoscaling.is_on ? std::make_unique<Autoscaler>(login, cache_, client_,
                                                                   informers_.directory(), autoscaling)
                                    : nullptr),
      autoscaling_lease_(options.scheduler_lease, client_),
      routes_(cache_, claims_, binder_, informers_, telemetry_, options.preemption == Preemption::kOn),
      preempting_(Repeat(std::chrono::milliseconds(100), [this] {
        if (!informers_.IsCurrent()) return;
        gangs_.Tick();
        preemptor_.Tick();
        defragmenter_.Tick();
        if (!autoscaler_) RemoveLeftovers();
      })) {
  if (!autoscaler_) return;
  autoscaling_ = Repeat(std::chrono::milliseconds(100), [this] {
    if (informers_.IsCurrent() && autoscaling_lease_.IsHeldHere()) autoscaler_->Tick();
  });
}

Extender::~Extender() {
  client_.Stop();
  agents_.Stop();
}

Result<std::unique_ptr<http::Server>> Extender::Listen(const std::string& address, int port) {
  // A filter call with 5,000 whole nodes is about 100 MiB, and each bind in flight has a connection.
  return http::Server::Start({.address = address,
                              .port = port,
                              .threads = 2,
                              .body_limit = std::size_t{256} << 20,
                              .most_connections = 4096},
                             std::bind_front(&Extender::Handle, this));
}

Result<std::unique_ptr<http::Server>> Extender::ServePage(const std::string& address, int port) {
  return report::ServePage(address, port, std::bind_front(&Extender::Report, this));
}

void Extender::Tick() {
  if (!WhyNotReady().empty()) return;
  TendClaims();
  requeuer_.Tick();
  if (informers_.IsCurrent()) resizes_.Tick();
  kept_.Tick();
  volumes_.Tick();
  binder_.Audit();
  pending_.Tick(Clock::now());
}

void Extender::TendClaims() {
  bool some_wait = false;
  cache_.WithLedger([&](const Ledger& ledger) { some_wait = !ledger.UnboundWithClaims().empty(); });
  if (!some_wait) return;
  claim_creator_.Tick();
  if (!lease_.IsHeldHere()) return;
  claim_reviewer_.Tick();
  claims_.Tick();
}

// It lists every pod, and any pod's owner can write our labels, so it is rare.
void Extender::RemoveLeftovers() {
  if (Clock::now() < next_removal_ || !informers_.TakeSignsOfAutoscaling()) return;
  next_removal_ = Clock::now() + std::chrono::minutes(10);
  if (const Result<> removed = RemoveAutoscalingLeftovers(client_); !removed) {
    log::Warn(
        "autoscaling is off, but its placeholders or guards could not be removed: " + removed.error().cause +
        "; run gpuslice-scheduler --remove-autoscaling-leftovers with an administrator's kubeconfig");
  }
}

void Extender::Report(const report::Selection& selection, std::function<void(Result<report::Status>)> done) {
  if (const std::string why = WhyNotReady(); !why.empty()) {
    done(UnavailableError(kSchedulerNotReadyWords + (": " + why)));
    return;
  }
  std::vector<report::Waiter> waiters = pending_.Waiters();
  report::Status status;
  cache_.WithLedger(
      [&](const Ledger& ledger) { status = report::StatusOf(ledger, std::move(waiters), selection); });
  report::AddUse(agents_, std::move(status), &report::NodeView::usage_address, std::chrono::seconds(2),
                 std::move(done));
}

}  // namespace gpuslice::scheduler

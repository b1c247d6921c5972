#include "scheduler/controllers/informers.h"

#include <fmt/format.h>

#include "api/records.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/ledger_sources.h"

namespace gpuslice::scheduler {
namespace {

// Short, since a stale ledger makes pods wait and a cluster has few schedulers.
constexpr std::chrono::seconds kWatchLength(10);

// A pod that skipped us has no card for a moment, until the agent admits it; only a started one is a fault.
bool IsAdrift(const Ledger& ledger, const Pod* pod) {
  const Node* node = pod != nullptr && pod->phase == Phase::kStarted ? ledger.FindNode(pod->node) : nullptr;
  return node != nullptr && !node->cards.empty() && !Locate(*pod, *node);
}

void ReportAdrift(const Pod& pod) {
  log::Warn(fmt::format("{} is booked on every card of {}, because {}; {}", FullName(pod), pod.node,
                        WhyBookedOnEveryCard(pod),
                        pod.record_is_newer ? kRemedyForNewer : "recreate the pod"));
}

void ReportAllAdrift(const Ledger& ledger) {
  for (const Node* node : ledger.Nodes()) {
    for (const Pod* pod : ledger.PodsOn(node->name)) {
      if (IsAdrift(ledger, pod)) ReportAdrift(*pod);
    }
  }
}

cluster::WithLedger Guarded(SchedulerCache& cache) {
  return std::bind_front(&SchedulerCache::WithLedger, &cache);
}

cluster::LedgerSource AfterEachList(cluster::LedgerSource source, std::function<void()> then) {
  source.subscriber.list_ended = [first = source.subscriber.list_ended,
                                  then = std::move(then)](Revision revision) {
    first(revision);
    then();
  };
  return source;
}

cluster::LedgerSource NodesFor(SchedulerCache& cache, NodeDirectory& directory,
                               std::atomic<bool>& has_seen_autoscaling) {
  cluster::LedgerSource source =
      cluster::NodeSource(Guarded(cache), [&](const Json& object, const Node& node) {
        directory.Put(object, node);
        if (AnnotationOf(object, kGuardAnnotation)) has_seen_autoscaling = true;
      });
  source.subscriber.removed = [first = source.subscriber.removed, &directory](const Json& object,
                                                                              Revision revision) {
    first(object, revision);
    directory.Remove(TextAt(object, "metadata", "name"));
  };
  return AfterEachList(std::move(source), [&cache, &directory] {
    cache.WithLedger([&](const Ledger& ledger) {
      directory.KeepOnly([&](const std::string& name) { return ledger.FindNode(name) != nullptr; });
      ReportAllAdrift(ledger);
    });
  });
}

cluster::LedgerSource PodsFor(SchedulerCache& cache, std::atomic<bool>& has_seen_autoscaling) {
  const auto report = [&](const Ledger& ledger, const Json& object, const Pod& pod, Revision revision) {
    if (!At(object, "metadata", "labels", kOccupiesLabel).is_null() || !pod.scale_up.view().empty())
      has_seen_autoscaling = true;
    // Those of a list are reported when it ends.
    if (revision != 0 && IsAdrift(ledger, &pod) && !IsAdrift(ledger, ledger.FindPod(pod.uid)))
      ReportAdrift(pod);
  };
  return AfterEachList(cluster::PodSource(Guarded(cache), report), [&cache] {
    cache.WithLedger(ReportAllAdrift);
    cache.NoteWhoWaitsAtStart();
  });
}

void ReportUnread(const gpushare::Withdrawal& withdrawal) {
  if (withdrawal.unread.empty()) return;
  log::Warn(fmt::format(
      R"(ConfigMap unhealthy-gpu-{} lists "{}", which closes no card; write minor numbers, as in gpus: "0,2")",
      withdrawal.node, Shorten(withdrawal.unread, 60)));
}

kube::Watcher Watch(const std::shared_ptr<kube::Login>& login, cluster::LedgerSource source) {
  return {login, std::move(source.collection), kWatchLength, std::move(source.subscriber)};
}

}  // namespace

Informers::Informers(const std::shared_ptr<kube::Login>& login, SchedulerCache& cache)
    : nodes_(Watch(login, NodesFor(cache, directory_, has_seen_autoscaling_))),
      claims_(Watch(login, cluster::ClaimSource(Guarded(cache)))),
      pods_(Watch(login, PodsFor(cache, has_seen_autoscaling_))),
      withdrawals_(Watch(login, cluster::WithdrawalSource(Guarded(cache), ReportUnread))),
      quotas_(Watch(login, cluster::QuotaSource(Guarded(cache)))) {}

bool Informers::IsCurrent() const {
  return WhyNotReady().empty() && std::max(nodes_.Age(), pods_.Age()) < 2 * kWatchLength;
}

std::string Informers::WhyNotReady() const {
  return FirstOf({nodes_.WhyNotLoaded(), pods_.WhyNotLoaded(), withdrawals_.WhyNotLoadedIfAllowed(),
                  quotas_.WhyNotLoadedIfAllowed(), claims_.WhyNotLoadedIfAllowed()});
}

}  // namespace gpuslice::scheduler

#include "scheduler/controllers/informers.h"

#include <format>

#include "api/compat/gpushare.h"
#include "api/node.h"
#include "api/pod.h"
#include "api/quota.h"
#include "api/records.h"
#include "base/log.h"
#include "base/text.h"

namespace gpuslice::scheduler {
namespace {

using kube::Revision;

// Short, since a stale ledger makes pods wait and a cluster has few schedulers.
constexpr std::chrono::seconds kWatchLength(10);

// A pod that skipped us has no card for a moment, until the agent admits it; only a started one is a fault.
bool IsAdrift(const Ledger& ledger, const Pod* pod) {
  const Node* node = pod != nullptr && pod->phase == Phase::kStarted ? ledger.FindNode(pod->node) : nullptr;
  return node != nullptr && !node->cards.empty() && !Locate(*pod, *node);
}

void ReportAdrift(const Pod& pod) {
  log::Warn(std::format("{} is booked on every card of {}, because {}; {}", FullName(pod), pod.node,
                        WhyAdrift(pod), pod.record_is_newer ? kRemedyForNewer : "recreate the pod"));
}

void ReportAllAdrift(const Ledger& ledger) {
  for (const Node* node : ledger.Nodes()) {
    for (const Pod* pod : ledger.PodsOn(node->name)) {
      if (IsAdrift(ledger, pod)) ReportAdrift(*pod);
    }
  }
}

kube::Subscriber NodeSubscriber(SchedulerCache& cache) {
  const auto put = [&cache](const Json& object) {
    Node node = ReadNode(object);
    cache.WithLedger([&](Ledger& ledger) { ledger.PutNode(std::move(node)); });
  };
  return {
      .list_started = [&cache] { cache.WithLedger(&Ledger::BeginNodeList); },
      .listed = put,
      .list_ended =
          [&cache](Revision) {
            cache.WithLedger([](Ledger& ledger) {
              ledger.EndNodeList();
              ReportAllAdrift(ledger);
            });
          },
      .put = [put](const Json& object, Revision) { put(object); },
      .removed =
          [&cache](const Json& object, Revision) {
            cache.WithLedger([&](Ledger& ledger) { ledger.RemoveNode(TextAt(object, "metadata", "name")); });
          }};
}

kube::Subscriber PodSubscriber(SchedulerCache& cache) {
  const auto put = [&cache](const Json& object, Revision revision) {
    Pod pod = ReadPod(object);
    cache.WithLedger([&](Ledger& ledger) {
      // Those of a list are reported when it ends.
      if (revision != 0 && IsAdrift(ledger, &pod) && !IsAdrift(ledger, ledger.FindPod(pod.uid)))
        ReportAdrift(pod);
      ledger.PutPod(std::move(pod), revision);
    });
  };
  return {.list_started = [&cache] { cache.WithLedger(&Ledger::BeginPodList); },
          .listed = [put](const Json& object) { put(object, 0); },
          .list_ended =
              [&cache](Revision revision) {
                cache.WithLedger([&](Ledger& ledger) {
                  ledger.EndPodList(revision);
                  ReportAllAdrift(ledger);
                });
                cache.NoteWhoWaitsAtStart();
              },
          .put = put,
          .removed =
              [&cache](const Json& object, Revision revision) {
                cache.WithLedger(
                    [&](Ledger& ledger) { ledger.RemovePod(TextAt(object, "metadata", "uid"), revision); });
              }};
}

kube::Subscriber WithdrawalSubscriber(SchedulerCache& cache) {
  using gpushare::Withdrawal;
  const auto read = [](const Json& object) {
    std::optional<Withdrawal> withdrawal = gpushare::ReadWithdrawal(object);
    if (withdrawal && !withdrawal->unread.empty()) {
      log::Warn(std::format(
          R"(ConfigMap unhealthy-gpu-{} lists "{}", which closes no card; write minor numbers, as in gpus: "0,2")",
          withdrawal->node, Shorten(withdrawal->unread, 60)));
    }
    return withdrawal;
  };
  return kube::SubscribeToAll<Withdrawal>(read, [&cache](const std::vector<Withdrawal>& all) {
    Ledger::Withdrawals by_node;
    for (const Withdrawal& withdrawal : all) by_node[withdrawal.node] = withdrawal.cards;
    cache.WithLedger([&](Ledger& ledger) { ledger.Withdraw(std::move(by_node)); });
  });
}

kube::Subscriber QuotaSubscriber(SchedulerCache& cache) {
  return kube::SubscribeToAll<Quota>(ReadQuota, [&cache](const std::vector<Quota>& all) {
    cache.WithLedger([&](Ledger& ledger) { ledger.SetQuotas(TightestOf(all)); });
  });
}

}  // namespace

Informers::Informers(const std::shared_ptr<kube::Login>& login, SchedulerCache& cache)
    : nodes_(login, kube::AllNodes(), kWatchLength, NodeSubscriber(cache)),
      pods_(login, kube::UnfinishedPods(), kWatchLength, PodSubscriber(cache)),
      withdrawals_(login, kube::ConfigMapsIn(gpushare::kWithdrawalsNamespace), kWatchLength,
                   WithdrawalSubscriber(cache)),
      quotas_(login, kube::AllQuotas(), kWatchLength, QuotaSubscriber(cache)) {}

bool Informers::IsCurrent() const {
  return WhyNotReady().empty() && std::max(nodes_.Age(), pods_.Age()) < 2 * kWatchLength;
}

std::string Informers::WhyNotReady() const {
  return FirstOf({nodes_.WhyNotLoaded(), pods_.WhyNotLoaded(), withdrawals_.WhyNotLoadedIfAllowed(),
                  quotas_.WhyNotLoadedIfAllowed()});
}

}  // namespace gpuslice::scheduler

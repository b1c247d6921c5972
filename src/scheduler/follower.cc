#include "scheduler/follower.h"

#include <format>

#include "base/log.h"
#include "base/text.h"
#include "dialect/gpushare.h"
#include "dialect/node.h"
#include "dialect/pod.h"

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
  log::Warn(std::format("the card of {} is not known, so it is booked on every card of {}; recreate the pod",
                        FullName(pod), pod.node));
}

void ReportAllAdrift(const Ledger& ledger) {
  for (const Node* node : ledger.Nodes()) {
    for (const Pod* pod : ledger.PodsOn(node->name)) {
      if (IsAdrift(ledger, pod)) ReportAdrift(*pod);
    }
  }
}

kube::Subscriber NodeSubscriber(Books& books) {
  const auto put = [&books](const Json& object) {
    Node node = ReadNode(object);
    books.WithLedger([&](Ledger& ledger) { ledger.PutNode(std::move(node)); });
  };
  return {
      .list_started = [&books] { books.WithLedger(&Ledger::BeginNodeList); },
      .listed = put,
      .list_ended =
          [&books](Revision) {
            books.WithLedger([](Ledger& ledger) {
              ledger.EndNodeList();
              ReportAllAdrift(ledger);
            });
          },
      .put = [put](const Json& object, Revision) { put(object); },
      .removed =
          [&books](const Json& object, Revision) {
            books.WithLedger([&](Ledger& ledger) { ledger.RemoveNode(TextAt(object, "metadata", "name")); });
          }};
}

kube::Subscriber PodSubscriber(Books& books) {
  const auto put = [&books](const Json& object, Revision revision) {
    Pod pod = ReadPod(object);
    books.WithLedger([&](Ledger& ledger) {
      // Those of a list are reported when it ends.
      if (revision != 0 && IsAdrift(ledger, &pod) && !IsAdrift(ledger, ledger.FindPod(pod.uid)))
        ReportAdrift(pod);
      ledger.PutPod(std::move(pod), revision);
    });
  };
  return {.list_started = [&books] { books.WithLedger(&Ledger::BeginPodList); },
          .listed = [put](const Json& object) { put(object, 0); },
          .list_ended =
              [&books](Revision revision) {
                books.WithLedger([&](Ledger& ledger) {
                  ledger.EndPodList(revision);
                  ReportAllAdrift(ledger);
                });
              },
          .put = put,
          .removed =
              [&books](const Json& object, Revision revision) {
                books.WithLedger(
                    [&](Ledger& ledger) { ledger.RemovePod(TextAt(object, "metadata", "uid"), revision); });
              }};
}

kube::Subscriber WithdrawalSubscriber(Books& books) {
  using gpushare::Withdrawal;
  const auto all = std::make_shared<Ledger::Withdrawals>();
  const auto apply = [&books, all] { books.WithLedger([&](Ledger& ledger) { ledger.Withdraw(*all); }); };
  const auto keep = [all](Withdrawal withdrawal) {
    if (!withdrawal.unread.empty()) {
      log::Warn(std::format(
          R"(ConfigMap unhealthy-gpu-{} lists "{}", which closes no card; write minor numbers, as in gpus: "0,2")",
          withdrawal.node, Shorten(withdrawal.unread, 60)));
    }
    (*all)[withdrawal.node] = std::move(withdrawal.cards);
  };
  return kube::Subscribe<Withdrawal>(
      gpushare::ReadWithdrawal,
      [=](std::vector<Withdrawal> withdrawals, Revision, Time) {
        all->clear();
        for (Withdrawal& withdrawal : withdrawals) keep(std::move(withdrawal));
        apply();
      },
      [=](Withdrawal withdrawal, Revision) {
        keep(std::move(withdrawal));
        apply();
      },
      [=](const Withdrawal& withdrawal, Revision) {
        all->erase(withdrawal.node);
        apply();
      });
}

}  // namespace

Follower::Follower(const std::shared_ptr<kube::Login>& login, Books& books)
    : nodes_(login, kube::AllNodes(), kWatchLength, NodeSubscriber(books)),
      pods_(login, kube::UnfinishedPods(), kWatchLength, PodSubscriber(books)),
      withdrawals_(login, kube::ConfigMapsIn(gpushare::kWithdrawalsNamespace), kWatchLength,
                   WithdrawalSubscriber(books)) {}

std::string Follower::WhyNotReady() const {
  // A role that does not let it read ConfigMaps only loses them.
  return FirstOf({nodes_.WhyNotLoaded(), pods_.WhyNotLoaded(),
                  withdrawals_.IsRefused() ? "" : withdrawals_.WhyNotLoaded()});
}

}  // namespace gpuslice::scheduler

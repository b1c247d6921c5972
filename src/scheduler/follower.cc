#include "scheduler/follower.h"

#include <format>

#include "base/log.h"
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
  return kube::Subscribe<Node>(
      ReadNode,
      [&books](std::vector<Node> nodes, Revision, Time) {
        books.WithLedger([&](Ledger& ledger) {
          ledger.ReplaceNodes(std::move(nodes));
          ReportAllAdrift(ledger);
        });
      },
      [&books](Node node, Revision) {
        books.WithLedger([&](Ledger& ledger) { ledger.PutNode(std::move(node)); });
      },
      [&books](const Node& node, Revision) {
        books.WithLedger([&](Ledger& ledger) { ledger.RemoveNode(node.name); });
      });
}

kube::Subscriber PodSubscriber(Books& books) {
  return kube::Subscribe<Pod>(
      ReadGpuPod,
      [&books](std::vector<Pod> pods, Revision revision, Time) {
        books.WithLedger([&](Ledger& ledger) {
          ledger.ReplacePods(std::move(pods), revision);
          ReportAllAdrift(ledger);
        });
      },
      [&books](const Pod& pod, Revision revision) {
        books.WithLedger([&](Ledger& ledger) {
          if (IsAdrift(ledger, &pod) && !IsAdrift(ledger, ledger.FindPod(pod.uid))) ReportAdrift(pod);
          ledger.PutPod(pod, revision);
        });
      },
      [&books](const Pod& pod, Revision revision) {
        books.WithLedger([&](Ledger& ledger) { ledger.RemovePod(pod.uid, revision); });
      });
}

}  // namespace

Follower::Follower(const std::shared_ptr<kube::Login>& login, Books& books)
    : nodes_(login, kube::AllNodes(), kWatchLength, NodeSubscriber(books)),
      pods_(login, kube::UnfinishedPods(), kWatchLength, PodSubscriber(books)) {}

std::string Follower::WhyNotReady() const {
  const std::string nodes = nodes_.WhyNotLoaded();
  return nodes.empty() ? pods_.WhyNotLoaded() : nodes;
}

}  // namespace gpuslice::scheduler

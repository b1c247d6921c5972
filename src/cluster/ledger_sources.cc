#include "cluster/ledger_sources.h"

#include "api/dra/claim.h"
#include "api/node.h"
#include "api/pod.h"
#include "api/quota.h"

namespace gpuslice::cluster {

LedgerSource NodeSource(const WithLedger& with_ledger,
                        std::function<void(const Json&, const Node&)> on_node) {
  const auto put = [with_ledger, on_node = std::move(on_node)](const Json& object, Revision /*revision*/) {
    Node node = ReadNode(object);
    with_ledger([&](Ledger& ledger) {
      if (on_node) on_node(object, node);
      ledger.PutNode(std::move(node));
    });
  };
  const auto remove = [with_ledger](const Json& object, Revision /*revision*/) {
    with_ledger([&](Ledger& ledger) { ledger.RemoveNode(TextAt(object, "metadata", "name")); });
  };
  return {.collection = kube::AllNodes(),
          .subscriber = {.list_started = [with_ledger] { with_ledger(&Ledger::BeginNodeList); },
                         .listed = [put](const Json& object) { put(object, 0); },
                         .list_ended = [with_ledger](Revision) { with_ledger(&Ledger::EndNodeList); },
                         .put = put,
                         .removed = remove}};
}

LedgerSource PodSource(const WithLedger& with_ledger, PodObserver on_pod) {
  const auto put = [with_ledger, on_pod = std::move(on_pod)](const Json& object, Revision revision) {
    Pod pod = ReadPod(object);
    with_ledger([&](Ledger& ledger) {
      if (on_pod) on_pod(ledger, object, pod, revision);
      ledger.PutPod(std::move(pod), revision);
    });
  };
  const auto end = [with_ledger](Revision revision) {
    with_ledger([&](Ledger& ledger) { ledger.EndPodList(revision); });
  };
  const auto remove = [with_ledger](const Json& object, Revision revision) {
    with_ledger([&](Ledger& ledger) { ledger.RemovePod(TextAt(object, "metadata", "uid"), revision); });
  };
  return {.collection = kube::UnfinishedPods(),
          .subscriber = {.list_started = [with_ledger] { with_ledger(&Ledger::BeginPodList); },
                         .listed = [put](const Json& object) { put(object, 0); },
                         .list_ended = end,
                         .put = put,
                         .removed = remove}};
}

LedgerSource WithdrawalSource(const WithLedger& with_ledger,
                              std::function<void(const gpushare::Withdrawal&)> on_withdrawal) {
  using gpushare::Withdrawal;
  const auto read = [on_withdrawal = std::move(on_withdrawal)](const Json& object) {
    std::optional<Withdrawal> withdrawal = gpushare::ReadWithdrawal(object);
    if (withdrawal && on_withdrawal) on_withdrawal(*withdrawal);
    return withdrawal;
  };
  const auto withdraw = [with_ledger](const std::vector<Withdrawal>& all) {
    Ledger::Withdrawals by_node;
    for (const Withdrawal& withdrawal : all) by_node[withdrawal.node] = withdrawal.cards;
    with_ledger([&](Ledger& ledger) { ledger.Withdraw(std::move(by_node)); });
  };
  return {.collection = kube::ConfigMapsIn(gpushare::kWithdrawalsNamespace),
          .subscriber = kube::SubscribeToAll<Withdrawal>(read, withdraw)};
}

LedgerSource QuotaSource(const WithLedger& with_ledger) {
  const auto set = [with_ledger](const std::vector<Quota>& all) {
    with_ledger([&](Ledger& ledger) { ledger.SetQuotas(TightestOf(all)); });
  };
  return {.collection = kube::AllQuotas(), .subscriber = kube::SubscribeToAll<Quota>(ReadQuota, set)};
}

LedgerSource ClaimSource(const WithLedger& with_ledger) {
  const auto put = [with_ledger](const Json& object, Revision revision) {
    Claim claim = dra::ReadClaim(object);
    with_ledger([&](Ledger& ledger) { ledger.PutClaim(std::move(claim), revision); });
  };
  const auto end = [with_ledger](Revision revision) {
    with_ledger([&](Ledger& ledger) { ledger.EndClaimList(revision); });
  };
  const auto remove = [with_ledger](const Json& object, Revision revision) {
    with_ledger([&](Ledger& ledger) {
      ledger.RemoveClaim(TextAt(object, "metadata", "namespace"), TextAt(object, "metadata", "name"),
                         revision);
    });
  };
  return {.collection = kube::AllResourceClaims(),
          .subscriber = {.list_started = [with_ledger] { with_ledger(&Ledger::BeginClaimList); },
                         .listed = [put](const Json& object) { put(object, 0); },
                         .list_ended = end,
                         .put = put,
                         .removed = remove}};
}

std::expected<void, kube::Failure> Load(kube::Client& client, const LedgerSource& source,
                                        Duration timeout_per_page) {
  const kube::Subscriber& subscriber = source.subscriber;
  return kube::List(client, source.collection, timeout_per_page, subscriber.list_started, subscriber.listed)
      .transform([&](const std::string& version) { subscriber.list_ended(kube::ToRevision(version)); });
}

std::expected<void, kube::Failure> LoadClaimsIfNamed(kube::Client& client, Ledger& ledger,
                                                     Duration timeout_per_page) {
  if (!ledger.HasPodsWithClaims()) return {};
  auto loaded = Load(client, ClaimSource(Unguarded(ledger)), timeout_per_page);
  // An earlier version of Kubernetes has them under another path, and they cannot be ours.
  if (!loaded && loaded.error().status == 404) return {};
  return loaded;
}

}  // namespace gpuslice::cluster

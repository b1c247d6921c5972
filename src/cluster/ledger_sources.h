#pragma once

#include <functional>

#include "api/compat/gpushare.h"
#include "kube/watcher.h"
#include "model/ledger.h"

// How a ledger is loaded: which collections feed it, and what each object does to it. The scheduler watches
// these, and the kubectl plugin lists them once.
namespace gpuslice::cluster {

// Calls its argument with the ledger, under whatever lock guards that.
using WithLedger = std::function<void(const std::function<void(Ledger&)>&)>;

struct LedgerSource {
  kube::Collection collection;
  kube::Subscriber subscriber;
};

// `on_node`, if given, sees each node just before the ledger does, under the lock.
LedgerSource NodeSource(const WithLedger& with_ledger,
                        std::function<void(const Json&, const Node&)> on_node = {});

// The same for pods. A listed pod has revision 0.
using PodObserver = std::function<void(const Ledger&, const Json&, const Pod&, Revision)>;
LedgerSource PodSource(const WithLedger& with_ledger, PodObserver on_pod = {});

// gpushare's ConfigMaps that close cards.
LedgerSource WithdrawalSource(const WithLedger& with_ledger,
                              std::function<void(const gpushare::Withdrawal&)> on_withdrawal = {});

LedgerSource QuotaSource(const WithLedger& with_ledger);

LedgerSource ClaimSource(const WithLedger& with_ledger);

// For a ledger that only one thread uses. It must outlive the result.
inline WithLedger Unguarded(Ledger& ledger) {
  return [&ledger](const std::function<void(Ledger&)>& use) { use(ledger); };
}

// Lists the source's collection once.
std::expected<void, kube::Failure> Load(kube::Client& client, const LedgerSource& source,
                                        Duration timeout_per_page);

// For a single look, once the pods are loaded: lists the ResourceClaims, if some pod names one.
std::expected<void, kube::Failure> LoadClaimsIfNamed(kube::Client& client, Ledger& ledger,
                                                     Duration timeout_per_page);

}  // namespace gpuslice::cluster

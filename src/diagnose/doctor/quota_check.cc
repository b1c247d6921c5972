#include <fmt/format.h>

#include "api/quota.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {

Check CheckQuotas(const DoctorContext& context) {
  kube::Collection collection = kube::AllQuotas();
  collection.ns = context.cluster.knows_all_pods ? "" : context.home;
  const auto quotas = context.reader.ListWhole(collection, "quotas are not counted");
  if (!quotas) return Skipped();
  const bool serves_hami = std::ranges::any_of(context.cluster.ledger.Nodes(), [](const Node* node) {
    return node->spellings.contains(Spelling::kHami);
  });
  Check check{.summary = "every GPU key of a ResourceQuota is enforced"};
  for (const Json& quota : *quotas) {
    for (const QuotaKeyFault& fault : FaultsOfQuota(quota, serves_hami)) {
      check.Warn("resourcequota " + NameOf(quota), fmt::format("the key {} {}", fault.key, fault.problem),
                 fmt::format("{}: kubectl edit resourcequota {}", fault.remedy, ArgumentsFor(quota)));
    }
  }
  return check;
}

}  // namespace gpuslice::diagnose

#include "scheduler/evictor.h"

#include "dialect/eligibility.h"
#include "dialect/pod.h"

namespace gpuslice::scheduler {
namespace {

constexpr std::chrono::seconds kLookupTimeout(10);

struct Budget {
  Json selector;
  std::int64_t left = 0;
};

Result<Json> FetchObject(kube::Client& client, const Pod& pod) {
  return kube::DocumentIn(client.Do(kube::GetPod(kube::RefTo(pod), kLookupTimeout)));
}

// `victims` are of one namespace.
Result<std::string> FindOverBudget(kube::Client& client, const std::vector<const Pod*>& victims) {
  const kube::Collection collection{
      .resource = "poddisruptionbudgets", .space = victims.front()->space, .group = "policy/v1"};
  auto budgets = kube::ListAs<Budget>(client, collection, kLookupTimeout, [](const Json& object) {
    return Budget{.selector = Detached(At(object, "spec", "selector")),
                  .left = IntegerOf(At(object, "status", "disruptionsAllowed")).value_or(0)};
  });
  if (!budgets) return std::unexpected(budgets.error().message);
  if (budgets->empty()) return "";
  for (const Pod* victim : victims) {
    const Result<Json> object = FetchObject(client, *victim);
    if (!object) return std::unexpected(object.error());
    const TextMap labels = ToTextMap(At(*object, "metadata", "labels"));
    for (Budget& budget : *budgets) {
      if (SelectsLabels(budget.selector, labels) && --budget.left < 0) return victim->uid;
    }
  }
  return "";
}

}  // namespace

Result<std::string> FindProtected(kube::Client& client, const std::vector<Pod>& victims) {
  std::map<std::string, std::vector<const Pod*>> by_space;
  for (const Pod& victim : victims) {
    by_space[victim.space].push_back(&victim);
    const kube::Reply tried = client.Do(kube::EvictPod(kube::RefTo(victim), true));
    if (tried) continue;
    // A victim that is gone, or has been replaced, shows that the plan is out of date.
    const kube::Failure& failure = tried.error();
    if (failure.status == 0 || failure.status == 404 || failure.status == 409 ||
        failure.message.contains("cannot create resource"))
      return std::unexpected(failure.message);
    return victim.uid;
  }
  for (const auto& [space, neighbours] : by_space) {
    if (neighbours.size() == 1) continue;
    if (Result<std::string> found = FindOverBudget(client, neighbours); found != "") return found;
  }
  return "";
}

bool StillWaits(kube::Client& client, const Pod& pod) {
  const Pod now = ReadPod(FetchObject(client, pod).value_or(nullptr));
  return now.uid == pod.uid && now.node.empty() && !now.is_ending;
}

}  // namespace gpuslice::scheduler

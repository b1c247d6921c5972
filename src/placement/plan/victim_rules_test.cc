#include <gtest/gtest.h>

#include "model/builders.h"
#include "model/ledger.h"
#include "placement/plan/gang_start.h"

namespace gpuslice::builders {
namespace {

// A pod's namespace is the first letter of its name.
class Teams : public testing::Test {
 protected:
  void SetUp() override { ledger.ReplaceNodes({NodeOf("n", {16, 16, 16})}); }

  void HasQuota(const std::string& ns, int figure, int borrow_limit) {
    quotas[ns] = {.ns = ns,
                  .limits = {{.hard = GiB(figure).count(), .borrow_limit = GiB(borrow_limit).count()}}};
    ledger.SetQuotas(quotas);
  }

  Pod TeamPod(const std::string& name, int size, int priority, const std::string& gang = "") {
    Pod pod = PodOf(name, size);
    pod.ns = name.substr(0, 1);
    pod.priority = priority;
    pod.created = ++created;
    if (!gang.empty()) pod.member = std::make_shared<const Membership>(gang, 2);
    return pod;
  }

  void Runs(const std::string& name, int size, int card, int priority = 0, const std::string& gang = "") {
    ledger.PutPod(PlacedOn(TeamPod(name, size, priority, gang), "n", OnCard(card)), 0);
  }

  static std::string NamesOf(const std::vector<Victim>& victims) {
    std::set<std::string> names;
    for (const Victim& victim : victims) names.insert(victim.pod().name);
    return {std::from_range, names | std::views::join_with(' ')};
  }

  std::string VictimsFor(const std::string& name, int size, int priority = 0) {
    const Pod pod = TeamPod(name, size, priority);
    const PreemptionTask task{
        .pod = pod, .allowance = ledger.AllowanceFor(pod), .prospects = {{.node = NodeNumber()}}};
    const PreemptionPlan plan = PlanPreemption({task, ledger.snapshot().Fork(), true, {}}, Unprotected);
    return plan.eviction ? NamesOf(plan.eviction->victims) : "impossible";
  }

  std::string VictimsForGang(int members, int size) {
    GangInput input{.cluster = ledger.snapshot().Fork(), .needed = static_cast<std::size_t>(members)};
    for (int i = 0; i < members; ++i) {
      input.members.push_back(
          {.owner = Owner(TeamPod("b" + std::to_string(i), size, 0, "b/g")), .nodes = {NodeNumber()}});
    }
    const GangPlan plan = PlanEvictionsForGang(input, Unprotected);
    return plan.placed.size() == input.needed ? NamesOf(plan.victims) : "impossible";
  }

  [[nodiscard]] std::size_t NodeNumber() const { return ledger.FindNodeInfo("n")->number; }
  static const Protection* Unprotected(const Pod& /*pod*/) { return nullptr; }

  Ledger ledger;
  Quotas quotas;
  std::int64_t created = 0;
};

TEST_F(Teams, AReclaimTakesTheLeastImportantBorrowerAndAmongThoseTheNewest) {
  HasQuota("a", 16, 32);
  HasQuota("b", 16, 0);
  Runs("a1", 16, 0, 5);
  Runs("a2", 16, 1, 5);
  Runs("a3", 16, 2, 9);
  EXPECT_EQ(VictimsFor("b", 16), "a2");
  EXPECT_EQ(VictimsFor("c", 16), "impossible") << "a namespace with no quota has nothing to get back";
}

TEST_F(Teams, AReclaimNeverLeavesATeamBelowItsQuota) {
  HasQuota("a", 40, 8);
  HasQuota("b", 16, 0);
  Runs("a1", 16, 0);
  Runs("a2", 16, 1);
  Runs("a3", 8, 2);
  Runs("a4", 8, 2);
  EXPECT_EQ(VictimsFor("b", 8), "a4");
  EXPECT_EQ(VictimsFor("b", 16), "impossible");
}

TEST_F(Teams, APodThatWouldBorrowEvictsNobodyWithinTheirQuotaWhateverItsPriority) {
  HasQuota("a", 48, 0);
  HasQuota("b", 8, 32);
  for (const int card : {0, 1, 2}) Runs("a" + std::to_string(card), 16, card);
  EXPECT_EQ(VictimsFor("b", 16, 100), "impossible");
  EXPECT_NE(VictimsFor("b", 8, 100), "impossible");
}

TEST_F(Teams, AGangGoesWholeOrStays) {
  HasQuota("b", 48, 0);
  Runs("a1", 16, 0, 0, "a/g");
  Runs("a2", 16, 1, 0, "a/g");
  Runs("a3", 16, 2, 1);
  HasQuota("a", 16, 32);
  EXPECT_EQ(VictimsFor("b", 16), "a1 a2");
  HasQuota("a", 32, 16);
  EXPECT_EQ(VictimsFor("b", 16), "a3");
}

TEST_F(Teams, AGangReclaimsForAllItsPodsWithinOneSurplus) {
  HasQuota("a", 16, 32);
  HasQuota("b", 48, 0);
  for (const int card : {0, 1, 2}) Runs("a" + std::to_string(card), 16, card);
  EXPECT_EQ(VictimsForGang(2, 16), "a1 a2");
  EXPECT_EQ(VictimsForGang(3, 16), "impossible");
}

}  // namespace
}  // namespace gpuslice::builders

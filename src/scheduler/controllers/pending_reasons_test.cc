#include "scheduler/controllers/pending_reasons.h"

#include <gmock/gmock.h>

#include "model/builders.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

class PendingReasonsTest : public testing::Test {
 protected:
  void SetUp() override { PutNode(builders::NodeOf("a", {16})); }

  void PutNode(const Node& node) {
    cache.WithLedger([&](Ledger& ledger) { ledger.PutNode(node); });
  }

  void Refused(const std::string& name, int size, const std::string& message = "1 Insufficient") {
    Pod pod = builders::PodOf(name, size);
    pod.condition = {.kind = SchedulingCondition::Kind::kNoNode, .message = message};
    cache.WithLedger([&](Ledger& ledger) { ledger.PutPod(pod, 0); });
  }

  void Pass(Duration duration) {
    for (const Time end = now + duration; now < end; now += 100ms) pending.Tick(now);
  }

  SchedulerCache cache{PolicyNamed("pack")};
  std::vector<std::string> posted;
  PendingReasons pending{cache, [this](const kube::Event& event) { posted.push_back(event.message); }};
  Time now = Time() + 1h;
};

TEST_F(PendingReasonsTest, ACauseIsPostedOnceWhateverItsFigures) {
  Refused("p", 20);
  Pass(1min);
  PutNode(builders::NodeOf("a", {18}));
  Pass(1min);
  EXPECT_THAT(posted, testing::ElementsAre(testing::HasSubstr("the largest card has 16 GiB")));
  EXPECT_THAT(pending.Waiters().at(0).advice.cause, testing::HasSubstr("the largest card has 18 GiB"));

  PutNode({.name = "a", .fault = Flaw("no driver")});
  Pass(1min);
  ASSERT_EQ(posted.size(), 2);
  EXPECT_THAT(posted.back(), testing::HasSubstr("on a, the node's cards cannot be used: no driver"));
}

TEST_F(PendingReasonsTest, NothingIsPostedThatIsSaidAlreadyOrIsNotOurs) {
  Refused("told", 20, "1 needs 20 GiB on one card, but the largest card has 16 GiB; ask for less.");
  Refused("tainted", 4, "1 node(s) had untolerated taint. preemption: none");
  Pass(1min);
  EXPECT_THAT(posted, testing::IsEmpty());
  EXPECT_THAT(pending.Waiters(), testing::UnorderedElementsAre(
                                     testing::Field(&report::Waiter::reason, report::Reason::kCardsTooSmall),
                                     testing::Field(&report::Waiter::reason, report::Reason::kTaint)));
}

TEST_F(PendingReasonsTest, TheReleasedMetricKeepsItsCoarserReasons) {
  PutNode(builders::NodeOf("a", {16, 16}));
  cache.WithLedger([](Ledger& ledger) {
    for (const int card : {0, 1})
      ledger.PutPod(PlacedOn(builders::PodOf(std::to_string(card), 10), "a", builders::OnCard(card)), 0);
    ledger.PutPod(builders::PodOf("untried", 1), 0);
  });
  Refused("scattered", 10);
  Pass(1min);
  std::map<std::string, std::string> reasons;
  for (const report::Waiter& it : pending.Waiters())
    reasons[it.name] = ToString(it.reason) + " " + ToString(it.card_reason);
  EXPECT_EQ(reasons,
            (TextMap{{"scattered", "MemoryScattered MemoryTaken"}, {"untried", "SchedulerAbsent NotTried"}}));
}

TEST_F(PendingReasonsTest, ACrowdIsToldAtALimitedRateAndInFull) {
  for (int i = 0; i < 60; ++i) Refused(std::to_string(i), 20);
  Pass(1s);
  EXPECT_EQ(posted.size(), 20);
  Pass(9s);
  EXPECT_EQ(posted.size(), 38);
  Pass(1min);
  EXPECT_EQ(posted.size(), 60);
}

}  // namespace
}  // namespace gpuslice::scheduler

#include "scheduler/cache/cache.h"

#include <gmock/gmock.h>

#include "model/builders.h"
#include "scheduler/cache/scores.h"

namespace gpuslice::scheduler {
namespace {

using builders::NodeOf;
using builders::PodOf;
using testing::ElementsAre;
using testing::IsEmpty;

class SchedulerCacheTest : public testing::Test {
 protected:
  void SetUp() override {
    cache.WithLedger([](Ledger& ledger) { ledger.ReplaceNodes({NodeOf("a", {16}), NodeOf("b", {16})}); });
  }

  Pod Watched(const Pod& pod) {
    cache.WithLedger([&](Ledger& ledger) { ledger.PutPod(pod, 0); });
    return pod;
  }

  void Removed(const std::string& uid) {
    cache.WithLedger([&](Ledger& ledger) { ledger.RemovePod(uid, 0); });
  }

  bool Passes(const Pod& pod, const std::string& node) {
    return !cache.Filter({.pod = pod, .nodes = {node}}, now).passed.empty();
  }

  std::vector<std::string> Woken() {
    std::vector<std::string> names;
    for (const kube::Ref& pod : cache.TakePodsToRequeue(now)) names.push_back(pod.name);
    return names;
  }

  SchedulerCache cache{PolicyNamed("pack")};
  Time now;
  std::vector<std::string_view> both = {"a", "b"};
};

TEST_F(SchedulerCacheTest, ANodeThatPassesAloneIsHeldForAMomentAndTheWaiterIsWokenAfter) {
  const Pod first = Watched(PodOf("first", 10));
  const Pod second = Watched(PodOf("second", 10));
  EXPECT_THAT(Woken(), IsEmpty());
  EXPECT_TRUE(Passes(first, "a"));
  EXPECT_TRUE(Passes(first, "a")) << "a pod does not compete with its own hold";
  EXPECT_FALSE(Passes(second, "a"));
  EXPECT_THAT(Woken(), IsEmpty());
  now += kHoldLength;
  EXPECT_THAT(Woken(), ElementsAre("second"));
  EXPECT_THAT(Woken(), IsEmpty());
}

TEST_F(SchedulerCacheTest, TheBestNodeIsSingledOutAndHeldAndBindMovesTheHold) {
  const Pod first = Watched(PodOf("first", 10));
  EXPECT_THAT(cache.Prioritize({first, both}, now), ElementsAre(10, 5));
  EXPECT_THAT(cache.Filter({PodOf("second", 10), both}, now).passed, ElementsAre(1));
  EXPECT_TRUE(cache.Book(first, "b", now));
  EXPECT_THAT(cache.Filter({PodOf("second", 10), both}, now).passed, ElementsAre(0));
}

TEST_F(SchedulerCacheTest, APodThatDoesNotExistHoldsNothing) {
  EXPECT_TRUE(Passes(PodOf("made-up", 16), "a"));
  EXPECT_TRUE(Passes(Watched(PodOf("real", 16)), "a"));
}

TEST_F(SchedulerCacheTest, APodThatTheWatchHasYetToShowSteersOthersButRefusesNone) {
  EXPECT_THAT(cache.Prioritize({PodOf("early", 10), both, 7}, now), ElementsAre(10, 5));
  EXPECT_THAT(cache.Prioritize({PodOf("next", 10), both}, now), ElementsAre(0, 10));
  EXPECT_TRUE(Passes(PodOf("next", 10), "a"));
  cache.WithLedger([](Ledger& ledger) { ledger.ReplacePods({}, 7); });
  EXPECT_THAT(cache.Prioritize({PodOf("next", 10), both}, now), ElementsAre(10, 5)) << "it never existed";
}

TEST_F(SchedulerCacheTest, APodWithNoGpuIsSentToNodesWithNone) {
  cache.WithLedger(
      [](Ledger& ledger) { ledger.ReplaceNodes({NodeOf("a", {16}), NodeOf("b", {}), NodeOf("c", {})}); });
  EXPECT_THAT(cache.Prioritize({{.uid = "plain"}, {"a", "b", "c", "unknown"}}, now),
              ElementsAre(5, 10, 10, 0));
}

TEST(Scores, GoByRankSoThatAnOutlierFlattensNothing) {
  std::vector<std::optional<double>> costs = {1e12};
  for (int cost = 0; cost < 243; ++cost) costs.emplace_back(cost);
  const std::vector<int> scores = ScoresFor(std::vector<std::string_view>(costs.size(), "n"), costs).of_nodes;
  EXPECT_THAT((std::vector{scores[1], scores[2], scores[6], scores[20], scores[60], scores[200], scores[0]}),
              ElementsAre(10, 5, 4, 3, 2, 1, 1));
}

TEST_F(SchedulerCacheTest, AHoldGivesWayToABindButABookingDoesNot) {
  const Pod held = Watched(PodOf("held", 10));
  EXPECT_TRUE(Passes(held, "a"));
  EXPECT_TRUE(cache.Book(PodOf("bound", 10), "a", now));
  EXPECT_THAT(ErrorText(cache.Book(held, "a", now)),
              testing::HasSubstr("the most free on one card is 6 GiB"));
}

TEST_F(SchedulerCacheTest, RoomThatHasJustAppearedIsNotTakenByALessImportantPod) {
  Watched(PlacedOn(PodOf("holder", 16), "a", builders::OnCard(0)));
  Pod important = PodOf("important", 16);
  important.priority = 1;
  EXPECT_FALSE(Passes(Watched(important), "a"));
  Removed("holder");
  EXPECT_FALSE(Passes(Watched(PodOf("lucky", 16)), "a"));
  EXPECT_THAT(Woken(), ElementsAre("important"));
  now += kRequeueLength;
  EXPECT_THAT(Woken(), ElementsAre("lucky")) << "the important pod has not come";
}

TEST_F(SchedulerCacheTest, APodThatKubeSchedulerHasSinceRefusedItselfKeepsNoRoomFromTheNext) {
  Watched(PlacedOn(PodOf("holder", 16), "a", builders::OnCard(0)));
  Pod barred = Watched(PodOf("barred", 16));
  EXPECT_FALSE(Passes(barred, "a"));
  EXPECT_FALSE(Passes(Watched(PodOf("tolerant", 16)), "a"));
  EXPECT_FALSE(Passes(Watched(PodOf("third", 16)), "a"));
  barred.condition = {.kind = SchedulingCondition::Kind::kNoNode,
                      .message = "1 node(s) had untolerated taint"};
  Watched(barred);
  now += std::chrono::minutes(1);
  Removed("holder");
  EXPECT_THAT(Woken(), ElementsAre("barred", "tolerant"));
}

TEST_F(SchedulerCacheTest, MoreQuotaRequeuesOnlyAsManyPodsAsItHolds) {
  const auto set_quota = [&](int size) {
    cache.WithLedger([&](Ledger& ledger) {
      ledger.SetQuotas({{"ns", {.ns = "ns", .name = "q", .limits = {{.hard = GiB(size).count()}}}}});
    });
  };
  set_quota(1);
  for (const char* name : {"first", "second", "third"}) EXPECT_FALSE(Passes(Watched(PodOf(name, 4)), "a"));
  EXPECT_THAT(Woken(), IsEmpty());
  set_quota(9);
  EXPECT_THAT(Woken(), ElementsAre("first", "second"));
  Removed("first");
  now += std::chrono::seconds(1);
  EXPECT_THAT(Woken(), ElementsAre("third"));
}

TEST_F(SchedulerCacheTest, APodWithAVolumeKeepsItsCardUntilTheCap) {
  Pod notebook = PodOf("notebook", 16);
  notebook.volume_claims = {"home"};
  EXPECT_TRUE(Passes(Watched(notebook), "a"));
  now += kHoldLength;
  const Pod later = Watched(PodOf("later", 16));
  EXPECT_FALSE(cache.Book(later, "a", now));
  now += kVolumeLength - std::chrono::seconds(1);
  EXPECT_FALSE(Passes(later, "a"));
  EXPECT_THAT(Woken(), IsEmpty());
  now += std::chrono::seconds(1);
  EXPECT_THAT(Woken(), ElementsAre("later"));
}

TEST_F(SchedulerCacheTest, APodWhoseCardIsClearedWaitsForASampleWithItsNode) {
  PreemptArgs args{.pod = PodOf("urgent", 16)};
  args.pod.priority = 1;
  Watched(args.pod);
  for (int i = 0; i <= 100; ++i) {
    const std::string node = "n" + std::to_string(i);
    cache.WithLedger([&](Ledger& ledger) { ledger.PutNode(NodeOf(node, {16})); });
    Watched(PlacedOn(PodOf("on-" + node, 16), node, builders::OnCard(0)));
    args.candidates.push_back({.node = node, .victims = {"cpu-" + node}});
  }
  EXPECT_THAT(cache.Preempt(args, true, now), IsEmpty());
  const auto unprotected = [](const Pod&) -> const Protection* { return nullptr; };
  const Eviction eviction = cache.PlanEviction("urgent", unprotected, now).eviction.value_or(Eviction());
  ASSERT_TRUE(cache.BeginEviction(eviction, now));
  Removed(eviction.victims.at(0).owner.uid());
  EXPECT_THAT(Woken(), ElementsAre("urgent"));

  PreemptArgs missing = args;
  std::erase_if(missing.candidates, [&](const Candidate& it) { return it.node == eviction.placed.node; });
  EXPECT_THAT(cache.Preempt(missing, true, now), IsEmpty());
  EXPECT_FALSE(cache.PlanEviction("urgent", unprotected, now).eviction) << "no second card is cleared";
  EXPECT_THAT(Woken(), ElementsAre("urgent"));
  EXPECT_EQ(args.candidates.at(cache.Preempt(args, true, now).at(0)).node, eviction.placed.node);
}

TEST_F(SchedulerCacheTest, ANominatedPodIsTriedAgainWhenPreemptEndsItsReservation) {
  const Pod urgent = Watched(PodOf("urgent", 12));
  ASSERT_THAT(cache.Preempt({.pod = urgent, .candidates = {{.node = "a"}}}, true, now), ElementsAre(0));
  // The cards are taken, and kube-scheduler comes again before the reservation has been reviewed.
  for (const std::string node : {"a", "b"}) {
    const Node cards = NodeOf(node, {16});
    Watched(PlacedOn(PodOf("on-" + node, 8), node,
                     {.cards = {{urgent.request.containers[0].name, {cards.cards[0].id}}}}));
  }
  EXPECT_THAT(cache.Filter({.pod = urgent, .nodes = {"a"}, .nominated_node = "a"}, now).passed, IsEmpty());
  EXPECT_THAT(cache.Preempt({.pod = urgent, .candidates = {{.node = "b"}}}, true, now), IsEmpty());
  EXPECT_THAT(Woken(), ElementsAre("urgent"));
  EXPECT_TRUE(cache.Filter({.pod = urgent, .nodes = {"a"}, .nominated_node = "a"}, now).against_nomination);
}

TEST_F(SchedulerCacheTest, ACardIsNotKeptForAPodWhoseCpuAMoreImportantOneHasTaken) {
  Node node = NodeOf("a", {16});
  node.allocatable = {.millicores = 1000};
  cache.WithLedger([&](Ledger& ledger) { ledger.PutNode(node); });
  Pod urgent = PodOf("urgent", 16);
  urgent.priority = 1;
  urgent.request.host = node.allocatable;
  ASSERT_THAT(cache.Preempt({.pod = Watched(urgent), .candidates = {{.node = "a"}}}, true, now),
              ElementsAre(0));
  EXPECT_FALSE(Passes(Watched(PodOf("small", 4)), "a"));
  Watched({.uid = "cpu", .node = "a", .priority = 2, .request = {.host = node.allocatable}});
  urgent.condition = {.kind = SchedulingCondition::Kind::kNoNode, .message = "1 Insufficient cpu"};
  Watched(urgent);
  EXPECT_THAT(Woken(), testing::Contains("urgent")) << "so that kube-scheduler ends its nomination";
  EXPECT_TRUE(Passes(PodOf("small", 4), "a"));
}

TEST_F(SchedulerCacheTest, RoomThatAppearsBeforeTheWatchShowsTheWaiterStillWakesIt) {
  const auto booked = cache.Book(PodOf("holder", 16), "a", now).value();
  EXPECT_THAT(Woken(), IsEmpty());
  EXPECT_FALSE(Passes(PodOf("waiter", 16), "a"));
  cache.WithLedger([&](Ledger& ledger) { ledger.Release(booked.id); });
  EXPECT_THAT(Woken(), IsEmpty());
  Watched(PodOf("waiter", 16));
  EXPECT_THAT(Woken(), ElementsAre("waiter"));
}

}  // namespace
}  // namespace gpuslice::scheduler

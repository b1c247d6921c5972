#include "scheduler/books.h"

#include <gmock/gmock.h>

#include "model/builders.h"
#include "scheduler/scores.h"

namespace gpuslice::scheduler {
namespace {

using builders::NodeOf;
using builders::PodOf;
using testing::ElementsAre;
using testing::IsEmpty;

class BooksTest : public testing::Test {
 protected:
  void SetUp() override {
    books.WithLedger([](Ledger& ledger) { ledger.ReplaceNodes({NodeOf("a", {16}), NodeOf("b", {16})}); });
  }

  Pod Watched(const Pod& pod) {
    books.WithLedger([&](Ledger& ledger) { ledger.PutPod(pod, 0); });
    return pod;
  }

  bool Passes(const Pod& pod, const std::string& node) {
    return !books.Filter({.pod = pod, .nodes = {node}}, now).passed.empty();
  }

  std::vector<std::string> Woken() {
    std::vector<std::string> names;
    for (const Pod& pod : books.TakePodsThatFitNow(now)) names.push_back(pod.name);
    return names;
  }

  Books books{PolicyNamed("pack")};
  Time now;
  std::vector<std::string_view> both = {"a", "b"};
};

TEST_F(BooksTest, ANodeThatPassesAloneIsHeldForAMomentAndTheWaiterIsWokenAfter) {
  const Pod first = Watched(PodOf("first", 10));
  const Pod second = Watched(PodOf("second", 10));
  EXPECT_THAT(Woken(), IsEmpty());
  EXPECT_TRUE(Passes(first, "a"));
  EXPECT_TRUE(Passes(first, "a")) << "a pod does not compete with its own hold";
  EXPECT_FALSE(Passes(second, "a"));
  EXPECT_THAT(Woken(), IsEmpty());
  now += Holds::kLength;
  EXPECT_THAT(Woken(), ElementsAre("second"));
  EXPECT_THAT(Woken(), IsEmpty());
}

TEST_F(BooksTest, TheBestNodeIsSingledOutAndHeldAndBindMovesTheHold) {
  const Pod first = Watched(PodOf("first", 10));
  EXPECT_THAT(books.Prioritize({first, both}, now), ElementsAre(10, 5));
  EXPECT_THAT(books.Filter({PodOf("second", 10), both}, now).passed, ElementsAre(1));
  EXPECT_TRUE(books.Book(first, "b", now));
  EXPECT_THAT(books.Filter({PodOf("second", 10), both}, now).passed, ElementsAre(0));
}

TEST_F(BooksTest, APodThatDoesNotExistHoldsNothing) {
  EXPECT_TRUE(Passes(PodOf("made-up", 16), "a"));
  EXPECT_TRUE(Passes(Watched(PodOf("real", 16)), "a"));
}

TEST_F(BooksTest, APodThatTheWatchHasYetToShowSteersOthersButRefusesNone) {
  EXPECT_THAT(books.Prioritize({PodOf("early", 10), both, 7}, now), ElementsAre(10, 5));
  EXPECT_THAT(books.Prioritize({PodOf("next", 10), both}, now), ElementsAre(0, 10));
  EXPECT_TRUE(Passes(PodOf("next", 10), "a"));
  books.WithLedger([](Ledger& ledger) { ledger.ReplacePods({}, 7); });
  EXPECT_THAT(books.Prioritize({PodOf("next", 10), both}, now), ElementsAre(10, 5)) << "it never existed";
}

TEST_F(BooksTest, APodWithNoGpuIsSentToNodesWithNone) {
  books.WithLedger(
      [](Ledger& ledger) { ledger.ReplaceNodes({NodeOf("a", {16}), NodeOf("b", {}), NodeOf("c", {})}); });
  EXPECT_THAT(books.Prioritize({{.uid = "plain"}, {"a", "b", "c", "unknown"}}, now),
              ElementsAre(5, 10, 10, 0));
}

TEST(Scores, GoByRankSoThatAnOutlierFlattensNothing) {
  std::vector<std::optional<double>> costs = {1e12};
  for (int cost = 0; cost < 243; ++cost) costs.emplace_back(cost);
  const std::vector<int> scores = ScoresFor(std::vector<std::string_view>(costs.size(), "n"), costs).of_nodes;
  EXPECT_THAT((std::vector{scores[1], scores[2], scores[6], scores[20], scores[60], scores[200], scores[0]}),
              ElementsAre(10, 5, 4, 3, 2, 1, 1));
}

TEST_F(BooksTest, AHoldGivesWayToABindButABookingDoesNot) {
  const Pod held = Watched(PodOf("held", 10));
  EXPECT_TRUE(Passes(held, "a"));
  EXPECT_TRUE(books.Book(PodOf("bound", 10), "a", now));
  EXPECT_THAT(books.Book(held, "a", now).error_or(""),
              testing::HasSubstr("the most free on one card is 6 GiB"));
}

TEST_F(BooksTest, RoomThatAppearsBeforeTheWatchShowsTheWaiterStillWakesIt) {
  const auto booked = books.Book(PodOf("holder", 16), "a", now).value();
  EXPECT_THAT(Woken(), IsEmpty());
  EXPECT_FALSE(Passes(PodOf("waiter", 16), "a"));
  books.WithLedger([&](Ledger& ledger) { ledger.Release(booked.id); });
  EXPECT_THAT(Woken(), IsEmpty());
  Watched(PodOf("waiter", 16));
  EXPECT_THAT(Woken(), ElementsAre("waiter"));
}

}  // namespace
}  // namespace gpuslice::scheduler

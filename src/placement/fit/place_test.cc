#include "placement/fit/place.h"

#include <gmock/gmock.h>

#include <bit>
#include <random>

#include "model/builders.h"
#include "placement/fit/node_filter.h"

namespace gpuslice::builders {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Loads Booked(const std::vector<int>& gibibytes) {
  Loads loads;
  for (const int size : gibibytes) loads.push_back({.memory = GiB(size)});
  return loads;
}

std::vector<int> ChargeFor(const Request& request, const std::vector<int>& sizes,
                           const std::vector<int>& booked) {
  SearchBudget budget;
  const auto fit = Place(request, NodeOf("n", sizes), Booked(booked), TightestFit(), budget);
  return fit ? Gibibytes(fit->charge) : std::vector<int>();
}

std::string WhyNot(const Request& request, const Node& node, const Loads& booked) {
  Ledger ledger;
  ledger.PutNode(node);
  const NodeInfo& info = *ledger.FindNodeInfo(node.name);
  Occupancy occupancy = info.occupancy;
  occupancy.booked = booked;
  const Pod pod{.request = request};
  NodeFilter filter(pod, TightestFit());
  filter.Suppose(info, occupancy);
  return filter.WhyNot(info).transform(Describe).value_or("it fits");
}

TEST(Place, TakesTheTightestCardAndTheFirstAmongEquals) {
  EXPECT_THAT(ChargeFor({{Asking("a", 4)}}, {16, 16}, {0, 0}), ElementsAre(4, 0));
  EXPECT_THAT(ChargeFor({{Asking("a", 4)}}, {16, 16, 16}, {0, 13, 12}), ElementsAre(0, 0, 4));
  EXPECT_THAT(ChargeFor({{Asking("a", 4, Role::kApp, 2)}}, {16, 16, 16}, {2, 0, 9}), ElementsAre(4, 0, 4));
}

TEST(Place, GivesAWholeCardTheSmallestEmptyOne) {
  EXPECT_THAT(ChargeFor({{{.name = "a"}}}, {24, 8, 16}, {0, 1, 0}), ElementsAre(0, 0, 16));
}

TEST(Place, PutsAnInitContainerOnRoomThatThePodBooksAnyway) {
  EXPECT_THAT(ChargeFor({{Asking("init", 2, Role::kInit), Asking("a", 8)}}, {16, 16}, {14, 0}),
              ElementsAre(0, 8));
}

TEST(Place, KeepsContainersTogetherWhenTheyMustBe) {
  Request request{.containers = {Asking("a", 6), Asking("b", 6)}};
  EXPECT_THAT(ChargeFor(request, {8, 8}, {0, 0}), ElementsAre(6, 6));
  for (ContainerRequest& container : request.containers) container.together = true;
  EXPECT_THAT(ChargeFor(request, {8, 8}, {0, 0}), ElementsAre());
  EXPECT_THAT(ChargeFor(request, {8, 16}, {0, 0}), ElementsAre(0, 12));
}

TEST(Place, BacksUpWhereTheTightestCardLeadsNowhere) {
  EXPECT_THAT(ChargeFor({{Asking("a", 5), Asking("b", 4), Asking("c", 3)}}, {7, 8}, {0, 2}),
              ElementsAre(7, 5));
  EXPECT_THAT(ChargeFor({{Asking("a", 5), Asking("b", 3), Asking("c", 3), Asking("d", 2)}}, {6, 7}, {0, 0}),
              ElementsAre(6, 7));
}

TEST(Place, GivesUpOnAHopelessSearchAndSaysSo) {
  Request request;
  for (int i = 0; i < 17; ++i) request.containers.push_back(Asking("c" + std::to_string(i), 30 + (i % 3)));
  EXPECT_THAT(WhyNot(request, NodeOf("n", {80, 81, 82, 83, 84, 85, 86, 87}), Loads(8)),
              HasSubstr("too many ways"));
}

TEST(Place, AnOrdinaryPodStillBacksUpWhenTheSharedBudgetIsSpent) {
  SearchBudget spent{.retreats = 0};
  const Request request{.containers = {Asking("a", 5), Asking("b", 3), Asking("c", 3), Asking("d", 2)}};
  EXPECT_TRUE(Place(request, NodeOf("n", {6, 7}), Loads(2), TightestFit(), spent));
}

TEST(Place, NamesEachCauseWithItsFigures) {
  Node node = NodeOf("n", {16, 16});
  EXPECT_THAT(WhyNot({{Asking("a", 8)}}, node, Booked({10, 12})),
              HasSubstr("needs 8 GiB on one card, but the most free on one card is 6 GiB"));
  EXPECT_THAT(WhyNot({{Asking("a", 5, Role::kApp, 2)}}, node, Booked({10, 12})),
              HasSubstr("on each of 2 cards is 4 GiB"));
  EXPECT_THAT(WhyNot({{Asking("a", 20)}}, node, Loads(2)), HasSubstr("the largest card has 16 GiB"));
  EXPECT_THAT(WhyNot({{Asking("a", 1, Role::kApp, 3)}}, node, Loads(2)),
              HasSubstr("needs 3 distinct cards, but the most on one node is 2"));
  EXPECT_THAT(WhyNot({{{.name = "a"}}}, node, Booked({1, 1})), HasSubstr("needs one whole card"));
  EXPECT_THAT(WhyNot({{Asking("a", 9), Asking("b", 9)}}, node, Booked({0, 8})),
              HasSubstr("they need 18 GiB in all"));

  Request busy{.containers = {Asking("a", 1)}};
  busy.containers[0].compute = 50;
  EXPECT_THAT(WhyNot(busy, node, {{.compute = 60}, {.memory = GiB(16)}}),
              HasSubstr("beside enough memory is 40%"));
  EXPECT_EQ(WhyNot(busy, node, {{.compute = 50}, {.memory = GiB(16)}}), "it fits");

  node.cards[0].healthy = node.cards[1].healthy = false;
  EXPECT_THAT(WhyNot(busy, node, Loads(2)), HasSubstr("too few cards of that size are healthy"));
  node.offered.clear();
  EXPECT_THAT(WhyNot(busy, node, Loads(2)), HasSubstr("the node offers no example.com/device"));
}

TEST(Place, APodCanSpreadAndChooseItsCards) {
  Request request{.containers = {Asking("a", 2), Asking("b", 2)}, .among_cards = Preference::kSpread};
  EXPECT_THAT(ChargeFor(request, {16, 16, 16}, {8, 1, 0}), ElementsAre(0, 2, 2));
  request.selectors = {{.annotation = "avoid", .avoids = true, .values = {"1", "2"}}};
  EXPECT_THAT(ChargeFor(request, {16, 16, 16}, {8, 1, 0}), ElementsAre(4, 0, 0));
  EXPECT_THAT(
      WhyNot(request, NodeOf("n", {16, 16}), Booked({15, 0})),
      HasSubstr("is 1 GiB; ask for less or wait for a pod to end (counting only the cards that pass avoid)"));
}

TEST(Place, KeepsHamisRulesForNoAndForAllCompute) {
  const Node node = NodeOf("n", {16});
  Request request{.containers = {Asking("a", 1)}};
  const Loads all_compute = {{.memory = GiB(1), .compute = 100}};
  EXPECT_EQ(WhyNot(request, node, all_compute), "it fits");
  request.containers[0].sharing = Sharing::kIfComputeIsLeft;
  EXPECT_THAT(WhyNot(request, node, all_compute), HasSubstr("have all their compute booked"));
  EXPECT_EQ(WhyNot(request, node, {{.compute = 99}}), "it fits");
  request.containers[0].sharing = Sharing::kNone;
  EXPECT_THAT(WhyNot(request, node, Booked({1})), HasSubstr("a card that no other pod is on"));
  EXPECT_THAT(ChargeFor(request, {16, 16}, {1, 0}), ElementsAre(0, 1));
}

TEST(Place, ACardWithNoComputeLeftIsTheLastResortUnderEveryPolicy) {
  const Node node = NodeOf("n", {16, 16});
  const Loads first_is_tighter = {{.memory = GiB(8), .compute = 100}, {.memory = GiB(4), .compute = 99}};
  const Loads first_is_emptier = {{.memory = GiB(1), .compute = 100}, {.memory = GiB(4), .compute = 99}};
  const Loads only_first_fits = {{.memory = GiB(8), .compute = 100}, {.memory = GiB(15)}};
  for (const char* name : {"pack", "spread"}) {
    for (const Request& request :
         {Request{.containers = {Asking("a", 4)}}, Request{.containers = {Asking("a", 2), Asking("b", 2)}}}) {
      const std::unique_ptr<Policy> policy = PolicyNamed(name);
      const Placer placer(request, node, *policy);
      SearchBudget budget;
      const auto charge = [&](const Loads& booked) {
        return Gibibytes(placer.Place(node, {.booked = booked}, budget).value().charge);
      };
      const auto cost = [&](const Loads& booked) { return placer.Cost({.booked = booked}, budget); };
      EXPECT_THAT(charge(first_is_tighter), ElementsAre(0, 4));
      EXPECT_THAT(charge(first_is_emptier), ElementsAre(0, 4));
      EXPECT_THAT(charge(only_first_fits), ElementsAre(4, 0));
      EXPECT_GT(cost(only_first_fits), std::max(cost(Booked({0, 0})), cost(Booked({12, 16}))));
      EXPECT_NE(cost(only_first_fits), cost({{.memory = GiB(9), .compute = 100}, {.memory = GiB(15)}}));
    }
  }
}

TEST(Place, AnExclusivePodBooksOneEmptyCardWholeForAllItsContainers) {
  const Request request{.containers = {Asking("a", 2), Asking("b", 2)}, .is_exclusive = true};
  EXPECT_THAT(ChargeFor(request, {16, 16, 16}, {1, 0, 0}), ElementsAre(0, 16, 0));
  EXPECT_THAT(WhyNot(request, NodeOf("n", {16}), Booked({1})), HasSubstr("a card that no other pod is on"));
}

// Tries every set of cards for every container.
bool FitsSomehow(const Request& request, const Node& node, const Loads& booked) {
  const unsigned sets = 1U << node.cards.size();
  for (unsigned choice = 0; choice < 1U << (node.cards.size() * request.containers.size()); ++choice) {
    std::vector<std::vector<std::size_t>> occupants(node.cards.size());
    bool fits = true;
    for (unsigned i = 0, rest = choice; fits && i < request.containers.size(); ++i, rest /= sets) {
      fits = std::cmp_equal(std::popcount(rest % sets), request.containers[i].cards);
      for (std::size_t card = 0; fits && card < node.cards.size(); ++card) {
        if (((rest >> card) & 1U) != 0) occupants[card].push_back(i);
      }
    }
    for (std::size_t card = 0; fits && card < node.cards.size(); ++card) {
      fits = Holds(node.cards[card],
                   booked[card] + PeakLoad(request, occupants[card], node.cards[card].size, node.units));
    }
    if (fits) return true;
  }
  return false;
}

TEST(PlaceProperty, RefusesOnlyWhatCannotFit) {
  int fitting = 0;
  for (unsigned seed = 1; seed <= 600; ++seed) {
    std::mt19937 random(seed);
    const auto pick = [&](int count) { return static_cast<int>(random() % static_cast<unsigned>(count)); };
    const Node node = NodeOf("n", {8 + (4 * pick(2)), 8, 12});
    const Loads booked = Booked({pick(3), pick(3), pick(6)});
    Request request;
    for (int i = 0; i < 4; ++i) {
      const Role role = i < 2 ? static_cast<Role>(pick(2)) : Role::kApp;
      request.containers.push_back(Asking(std::to_string(i), 2 + pick(6), role, pick(3) == 0 ? 2 : 1));
      request.containers.back().compute = std::int64_t{30} * pick(3);
    }
    SearchBudget budget;
    const auto fit = Place(request, node, booked, TightestFit(), budget);
    ASSERT_EQ(fit.has_value(), FitsSomehow(request, node, booked)) << "seed " << seed;
    if (!fit) continue;
    ++fitting;
    ASSERT_EQ(ChargeOf(PlacedOn({.request = request}, "n", fit->placement), node), fit->charge)
        << "seed " << seed;
    ASSERT_TRUE(FitsAsPlaced(request, fit->placement, node, booked, booked)) << "seed " << seed;
  }
  EXPECT_THAT(fitting, testing::AllOf(testing::Gt(100), testing::Lt(500))) << "both answers must be common";
}

}  // namespace
}  // namespace gpuslice::builders

#include "placement/score/adaptive.h"

#include <gmock/gmock.h>

#include <random>

#include "model/builders.h"
#include "placement/fit/node_filter.h"
#include "placement/score/downsample.h"

namespace gpuslice::builders {
namespace {

Host Cores(int cores) { return {.millicores = std::int64_t{1000} * cores, .memory = GiB(cores)}; }

class AdaptiveTest : public testing::Test {
 protected:
  void AddNode(const std::string& name, const std::vector<int>& sizes, int cores = 100,
               const std::string& model = "T4") {
    Node node = NodeOf(name, sizes);
    node.allocatable = Cores(cores);
    for (Card& card : node.cards) card.model = model;
    ledger.PutNode(node);
  }

  Pod Wanting(int gibibytes, int cores = 0, std::size_t cards = 1) {
    Pod pod = PodOf("p" + std::to_string(++pods), gibibytes);
    pod.request.containers[0].cards = cards;
    pod.request.host = Cores(cores);
    if (gibibytes == 0) pod.request.containers.clear();
    return pod;
  }

  void Running(const Pod& pod, const std::string& node, int card = 0) {
    ledger.PutPod(PlacedOn(pod, node, OnCard(card)), 0);
  }

  void Seen(int times, Pod pod) {
    for (int i = 0; i < times; ++i) {
      pod.uid = "p" + std::to_string(++pods);
      ledger.PutPod(pod, 0);
    }
  }

  // "NODE/CARD", or the node alone for a pod that asks for no GPU.
  std::string Choice(const Pod& pod) {
    policy.Learn(ledger.TakeTurnover(), ledger.snapshot());
    NodeFilter filter(pod, policy);
    const NodeInfo* best = std::ranges::min(
        ledger.NodeInfos(), {}, [&](const NodeInfo* info) { return filter.Cost(*info).value_or(1e30); });
    Placement placement = filter.Place(*best).value().placement;
    return best->node.name + (AsksForGpu(pod) ? "/" + placement.cards["main"].front() : "");
  }

  Ledger ledger;
  Adaptive policy;
  int pods = 0;
};

TEST_F(AdaptiveTest, WithLittleSeenItTakesTheTightestCard) {
  AddNode("n", {16, 16, 16});
  Running(Wanting(6), "n", 1);
  Running(Wanting(8), "n", 2);
  EXPECT_EQ(Choice(Wanting(2)), "n/2");
}

TEST_F(AdaptiveTest, ItLeavesTheGapThatTheCommonPodFills) {
  AddNode("n", {16, 16, 16});
  Running(Wanting(6), "n", 1);
  Running(Wanting(8), "n", 2);
  Seen(300, Wanting(8));
  EXPECT_EQ(Choice(Wanting(2)), "n/1") << "10 GiB less 2 still hold an 8, and 8 less 2 do not";
  Seen(static_cast<int>(Demand::kRemembered), Wanting(10));
  EXPECT_EQ(Choice(Wanting(2)), "n/2") << "the 8s are forgotten";
}

TEST_F(AdaptiveTest, ItKeepsCpuAndMemoryBesideFreeCards) {
  AddNode("a", {16, 16, 16, 16}, 40);
  AddNode("b", {16, 16, 16, 16}, 40);
  AddNode("c", {16, 16, 16, 16}, 100);
  Seen(100, Wanting(16, 10));
  EXPECT_EQ(Choice(Wanting(16, 35)), "c/0");
  EXPECT_EQ(Choice(Wanting(0, 35)), "c");
  Pod hungry = Wanting(16);
  hungry.request.host.memory = GiB(35);
  EXPECT_EQ(Choice(hungry), "c/0");

  Running(Wanting(0, 62), "c");
  Seen(1, Wanting(16, 10));
  EXPECT_EQ(Choice(Wanting(16, 35)), "a/0") << "a pod with no GPU has taken c's spare cores";
}

TEST_F(AdaptiveTest, ItSavesTheModelThatSomePodsInsistOn) {
  AddNode("a", {16}, 100, "V100");
  AddNode("b", {16}, 100, "T4");
  EXPECT_EQ(Choice(Wanting(16)), "a/0");
  Pod choosy = Wanting(16);
  choosy.request.selectors = {{.match = Selector::Match::kModelWords, .values = {"v100"}}};
  Seen(5, choosy);
  EXPECT_EQ(Choice(Wanting(16)), "b/0");
}

TEST_F(AdaptiveTest, ItSavesLargeCardsForLargePods) {
  AddNode("a", {80});
  AddNode("b", {16});
  Seen(100, Wanting(8));
  Seen(100, Wanting(40));
  EXPECT_EQ(Choice(Wanting(8)), "b/0");
}

TEST_F(AdaptiveTest, ItKeepsANodeWholeThoughNoPodHasNeededOne) {
  AddNode("a", {16, 16, 16, 16});
  AddNode("b", {16, 16, 16, 16});
  Running(Wanting(16), "b");
  Seen(100, Wanting(16));
  EXPECT_EQ(Choice(Wanting(16)), "b/1");
}

TEST_F(AdaptiveTest, OncePodsLeaveItLetsTheEmptierNodeDrain) {
  AddNode("a", {16, 16, 16, 16});
  AddNode("b", {16, 16, 16, 16});
  Running(Wanting(16), "a");
  Running(Wanting(16), "b", 0);
  Running(Wanting(16), "b", 1);
  Seen(50, Wanting(16, 0, 4));
  EXPECT_EQ(Choice(Wanting(16)), "a/1");
  for (int pod = 4; pod < 54; ++pod) ledger.RemovePod("p" + std::to_string(pod), 0);
  EXPECT_EQ(Choice(Wanting(16)), "b/2");
}

TEST_F(AdaptiveTest, ItsTablesStayBoundedUnderEverNewShapesAndCards) {
  for (int i = 0; i < 50; ++i) AddNode("n" + std::to_string(i), {8 + i, 8 + i}, 100, "m" + std::to_string(i));
  Demand demand;
  for (int i = 0; i < 6000; ++i) {
    Request request = Wanting(1 + (i % 50), 0, 1 + static_cast<std::size_t>(i % 2)).request;
    request.host.millicores = i;
    demand.Observe(request);
  }
  EXPECT_EQ(demand.size(), Demand::kRemembered);
  EXPECT_LE(demand.Shapes().size(), Demand::kMostShapes);
  const DemandModel model = ModelDemand(demand, ledger.snapshot());
  EXPECT_EQ(model.kinds.size(), 32);
  EXPECT_THAT(model.multi_card_shapes.size(), testing::AllOf(testing::Gt(1), testing::Le(17)));
}

// Cost takes short cuts: one node class for many nodes, one answer for equal rooms, and no search for one
// group.
TEST_F(AdaptiveTest, CostAgreesWithPlacingThePodOnEachNodeAlone) {
  int fitting = 0;
  int refused = 0;
  std::mt19937 random(pods);
  const auto pick = [&](int count) { return static_cast<int>(random() % static_cast<unsigned>(count)); };
  for (int i = 0; i < 12; ++i) AddNode("n" + std::to_string(i), {16, 8 * (i % 3), 24}, 20 * (i % 2));
  for (int step = 0; step < 120; ++step) {
    Pod pod = Wanting(1 + pick(14), pick(8), pick(4) == 0 ? 2 : 1);
    pod.request.containers[0].compute = std::int64_t{20} * pick(3);
    if (pick(4) == 0) pod.request.containers[0].memory = {.value = 1 + pick(100)};
    if (pick(4) == 0) pod.request.containers.push_back(Asking("second", 1 + pick(8)));
    if (pick(8) == 0) pod.request.selectors = {{.avoids = true, .values = {"0"}}};
    policy.Learn(ledger.TakeTurnover(), ledger.snapshot());
    NodeFilter filter(pod, policy);
    std::vector<Pod> placed;
    for (const NodeInfo* info : ledger.NodeInfos()) {
      SearchBudget budget;
      const Placer placer(pod.request, info->node, policy);
      const auto fit = placer.Place(info->node, info->occupancy, budget);
      ASSERT_EQ(filter.WhyNot(*info).has_value(), !fit) << "step " << step;
      ASSERT_EQ(filter.Cost(*info),
                fit ? std::optional(placer.CostOf(info->occupancy, fit->charge)) : std::nullopt)
          << "step " << step;
      ++(fit ? fitting : refused);
      if (fit) placed.push_back(PlacedOn(pod, info->node.name, fit->placement));
    }
    if (!placed.empty()) ledger.PutPod(placed[random() % placed.size()], 0);
  }
  EXPECT_GT(std::min(fitting, refused), 200) << "both answers must be common";
}

TEST(CardWorth, AGapIsWorthWhatIsShortOfGaps) {
  const CardWorth few_fillers = WorthUnder({{800, 9}, {150, 1}});
  EXPECT_LT(few_fillers[200], 0.02) << "there are nine such gaps for each pod that fits one";
  EXPECT_GT(few_fillers[800], 0.95);
  const CardWorth many_fillers = WorthUnder({{800, 1}, {150, 9}});
  EXPECT_NEAR(many_fillers[200], 1.0 / 6, 0.02) << "six such pods fill a card";
}

TEST(CardWorth, ItRisesFromNothingToOneUnderAnyDemand) {
  std::map<std::size_t, double> every_size;
  for (std::size_t steps = 0; steps <= kSteps; ++steps) every_size[steps] = 1;
  using Sizes = std::map<std::size_t, double>;
  for (const Sizes& sizes :
       {every_size, Sizes{{1000, 1}}, Sizes{{0, 1}}, Sizes{{1, 3e5}, {11, 1}, {999, 1}, {1000, 1}}}) {
    const CardWorth worth = WorthUnder(sizes);
    EXPECT_EQ(worth.front(), 0);
    EXPECT_EQ(worth.back(), 1);
    EXPECT_EQ(std::ranges::adjacent_find(worth, [](float a, float b) { return !(a <= b); }), worth.end());
  }
}

TEST(Downsample, KeepsTheHeaviestAndTheTotal) {
  struct Item {
    int id;
    double weight;
  };
  std::vector<Item> items;
  for (const double weight : {1, 1, 50, 1, 1, 1, 1, 20})
    items.push_back({.id = static_cast<int>(items.size()), .weight = weight});
  const auto kept = Downsample(items, 4);
  EXPECT_THAT(kept, testing::ElementsAre(testing::FieldsAre(1, 3), testing::FieldsAre(2, 50),
                                         testing::FieldsAre(5, 3), testing::FieldsAre(7, 20)));
}

}  // namespace
}  // namespace gpuslice::builders

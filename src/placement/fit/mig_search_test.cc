#include <gmock/gmock.h>

#include "model/builders.h"
#include "placement/fit/node_filter.h"

namespace gpuslice {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

// As on an A100 of 40 GB.
Node OnDemandNode(std::size_t cards = 1) {
  Node node = builders::NodeOf("n", std::vector(cards, 40));
  for (Card& card : node.cards) {
    card.size = MiB(40192);
    card.mig = {
        .kind = Mig::Kind::kOnDemand,
        .profiles = {
            {.name = "1g.5gb",
             .size = MiB(4864),
             .compute = 14,
             .slices = 1,
             .starts = {0, 1, 2, 3, 4, 5, 6}},
            {.name = "1g.10gb", .size = MiB(9856), .compute = 14, .slices = 2, .starts = {0, 2, 4, 6}},
            {.name = "2g.10gb", .size = MiB(9856), .compute = 28, .slices = 2, .starts = {0, 2, 4}},
            {.name = "3g.20gb", .size = MiB(19968), .compute = 42, .slices = 4, .starts = {0, 4}},
            {.name = "4g.20gb", .size = MiB(19968), .compute = 57, .slices = 4, .starts = {0}},
            {.name = "7g.40gb", .size = MiB(40192), .compute = 100, .slices = 8, .starts = {0}}}};
  }
  return node;
}

// Cards 0 to 2 are MIG devices, and card 3 is whole.
Node NodeWithDevices() {
  Node node = builders::NodeOf("n", {39, 19, 19, 80});
  node.cards[0].mig = {.kind = Mig::Kind::kDevice, .compute = 42, .profile = "3g.40gb", .parent = "p"};
  node.cards[1].mig =
      node.cards[2].mig = {.kind = Mig::Kind::kDevice, .compute = 28, .profile = "2g.20gb", .parent = "p"};
  return node;
}

Request Isolated(std::vector<ContainerRequest> containers) {
  for (ContainerRequest& container : containers) container.is_isolated = true;
  return {.containers = std::move(containers), .is_exclusive = true};
}

Request Isolated(int gibibytes, int compute = 0) {
  Request request = Isolated({builders::Asking("main", gibibytes)});
  request.containers.front().compute = compute;
  return request;
}

// Places requests one after another, and books them as the ledger would from their records.
struct MigTrial {
  Node node;
  Loads booked = WithheldOn(node);

  std::vector<std::string> Ids(const Request& request) {
    SearchBudget budget;
    const auto fit = Place(request, node, booked, TightestFit(), budget);
    if (!fit) return {Describe(fit.error())};
    EXPECT_EQ(fit->charge, ChargeOf(request, fit->placement, node));
    EXPECT_TRUE(FitsAsPlaced(request, fit->placement, node, booked, booked));
    AddTo(booked, fit->charge);
    EXPECT_FALSE(request.is_exclusive && FitsAsPlaced(request, fit->placement, node, booked, booked));
    return {std::from_range, fit->placement.cards | std::views::values | std::views::join};
  }
  std::string Id(const Request& request) { return Ids(request).front(); }
};

TEST(MigOnDemand, TakesTheSmallestProfileThatHoldsMemoryAndCompute) {
  const auto on_empty_card = [](const Request& request) {
    return MigTrial{.node = OnDemandNode()}.Id(request);
  };
  EXPECT_EQ(on_empty_card(Isolated(4)), "0/1g.5gb@6");
  EXPECT_EQ(on_empty_card(Isolated(5)), "0/1g.10gb@6") << "1g.5gb has less than its name says";
  EXPECT_EQ(on_empty_card(Isolated(4, 15)), "0/2g.10gb@4");
  EXPECT_EQ(on_empty_card(Isolated(16)), "0/3g.20gb@4");
  EXPECT_EQ(on_empty_card(Isolated(1, 50)), "0/4g.20gb@0");
  EXPECT_THAT(on_empty_card(Isolated(40)), HasSubstr("7g.40gb of 40192 MiB; ask for less"));
}

TEST(MigOnDemand, SmallInstancesLeaveTheLargeOnesPossible) {
  MigTrial trial{.node = OnDemandNode(2)};
  for (const char* expected : {"0/1g.5gb@6", "0/1g.5gb@4", "0/1g.5gb@5"})
    EXPECT_EQ(trial.Id(Isolated(4)), expected);
  EXPECT_EQ(trial.Id(Isolated(1, 50)), "0/4g.20gb@0");
  EXPECT_EQ(trial.Id(Isolated(39)), "1/7g.40gb@0");
  EXPECT_THAT(trial.Id(Isolated(4)),
              HasSubstr("needs a MIG instance of profile 1g.5gb, but other instances"));
}

TEST(MigOnDemand, AForeignInstanceTakesItsSlices) {
  Node node = OnDemandNode();
  node.cards[0].mig.foreign_slices = 0b0100'0000;
  MigTrial trial{.node = node};
  EXPECT_EQ(trial.Id(Isolated(16)), "0/3g.20gb@0");
  EXPECT_THAT(trial.Id(Isolated(16)), HasSubstr("in the way"));
}

TEST(MigOnDemand, EachContainerGetsItsOwnAndAnInitContainerReusesOne) {
  using builders::Asking;
  EXPECT_THAT(MigTrial{.node = OnDemandNode()}.Ids(
                  Isolated({Asking("init", 8, Role::kInit), Asking("a", 16), Asking("b", 4)})),
              ElementsAre("0/3g.20gb@4", testing::StartsWith("0/1g.5gb@"), "0/3g.20gb@4"));
  EXPECT_THAT(MigTrial{.node = OnDemandNode()}.Ids(Isolated({Asking("main", 16, Role::kApp, 2)})),
              UnorderedElementsAre("0/3g.20gb@0", "0/3g.20gb@4"));
  EXPECT_THAT(
      MigTrial{.node = OnDemandNode()}.Id(Isolated({Asking("a", 16), Asking("b", 16), Asking("c", 4)})),
      HasSubstr("not for all of them together"));
}

TEST(MigOnDemand, AQuotaCountsTheInstance) {
  const Node node = OnDemandNode();
  const Request request = Isolated(11);
  const Loads charge = ChargeOf(request, {.cards = {{"main", {"0/3g.20gb@4"}}}}, node);
  for (const QuotaUse& use : {QuotaUseOf(request, charge, node), LeastQuotaUse(request, node)}) {
    EXPECT_EQ(Bytes(use[QuotaResource::kMemory]), MiB(19968));
    EXPECT_EQ(use[QuotaResource::kCompute], 42);
  }
}

TEST(MigOnDemand, ANodeWithNoMigDoesNotLowerWhatAPodMustCountAs) {
  Snapshot cluster;
  cluster.PutNode(OnDemandNode());
  cluster.PutNode(builders::NodeOf("plain", {16}));
  EXPECT_EQ(Bytes(cluster.LeastUseOf(Isolated(11))[QuotaResource::kMemory]), MiB(19968));
}

TEST(MigOnDemand, ARecordWithAnImpossibleInstanceBlocksTheWholeCard) {
  const Placement forged{.cards = {{"main", {"0/3g.20gb@5"}}}, .is_exclusive = true};
  EXPECT_EQ(ChargeOf(Isolated(4), forged, OnDemandNode()).front().memory, MiB(40192));
}

TEST(Isolation, IsNeverGivenOnACardThatOthersShare) {
  const Node whole = builders::NodeOf("n", {80});
  EXPECT_THAT(MigTrial{.node = whole}.Id(Isolated(4)), HasSubstr("needs a MIG instance, but no card"));
  Placement exclusive = builders::OnCard(0);
  exclusive.is_exclusive = true;
  EXPECT_FALSE(FitsAsPlaced(Isolated(4), exclusive, whole, Loads(1), Loads(1)));
  EXPECT_FALSE(FitsAsPlaced(Isolated(4), exclusive, OnDemandNode(), Loads(1), Loads(1)));
  EXPECT_FALSE(FitsAsPlaced(Isolated(4), builders::OnCard(0), NodeWithDevices(), Loads(4), Loads(4)));
  EXPECT_THAT(MigTrial{.node = OnDemandNode()}.Id(builders::PodOf("p", 4).request),
              HasSubstr("gpuslice.io/isolation: mig"));
}

TEST(MigDevices, AnIsolatedPodGetsTheSmallestThatNobodyIsOn) {
  MigTrial trial{.node = NodeWithDevices()};
  EXPECT_EQ(trial.Id(builders::PodOf("shares", 4).request), "1");
  EXPECT_EQ(trial.Id(Isolated(4)), "2");
  EXPECT_EQ(trial.Id(Isolated(4, 30)), "0");
  EXPECT_THAT(trial.Id(Isolated(4)), HasSubstr("2g.20gb or larger"));
  EXPECT_EQ(trial.Id(builders::PodOf("too", 15).request), "1");
}

TEST(MigDevices, AContainerWithSeveralCardsGetsNone) {
  const Request two{.containers = {builders::Asking("main", 4, Role::kApp, 2)}};
  EXPECT_THAT(MigTrial{.node = NodeWithDevices()}.Id(two), HasSubstr("2 cards that are not in MIG mode"));
}

}  // namespace
}  // namespace gpuslice

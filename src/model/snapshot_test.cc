#include "model/snapshot.h"

#include <gmock/gmock.h>

#include "model/builders.h"

namespace gpuslice::builders {
namespace {

using testing::ElementsAre;

class WhatIf : public testing::Test {
 protected:
  void SetUp() override {
    present.PutNode(NodeOf("a", {16, 16}));
    present.PutNode(NodeOf("b", {16}));
    present.SetQuotas({{"ns", {.ns = "ns", .name = "q", .limits = {{.hard = GiB(99).count()}}}}});
    Add(present, "first", 4, "a", 0);
  }

  static void Add(Snapshot& snapshot, const std::string& name, int size, const std::string& node, int card) {
    snapshot.Add(Owner(PlacedOn(PodOf(name, size), node, OnCard(card))), Allocation::State::kBound);
  }
  static void Remove(Snapshot& snapshot, const std::string& name, const std::string& node) {
    snapshot.Remove(node, [&](const Allocation& it) { return it.owner.uid() == name; });
  }
  // The GiB on each card, and then those that the quota counts.
  static std::vector<int> Figures(const Snapshot& snapshot) {
    std::vector<int> figures;
    for (const NodeInfo* info : snapshot.NodeInfos()) figures.append_range(Gibibytes(info->occupancy.booked));
    const Bytes used(snapshot.AllowanceIn("ns").value_or(Allowance()).entries.at(0).used);
    figures.push_back(static_cast<int>(WholeUnits(used, MemoryUnit::kGiB)));
    return figures;
  }

  Snapshot present;
};

TEST_F(WhatIf, NeitherSideOfAForkSeesTheOthersChanges) {
  Snapshot fork = present.Fork();
  Add(fork, "second", 6, "a", 1);
  Remove(present, "first", "a");
  Add(present, "third", 2, "b", 0);
  EXPECT_THAT(Figures(present), ElementsAre(0, 0, 2, 2));
  EXPECT_THAT(Figures(fork), ElementsAre(4, 6, 0, 10));

  present.RemoveNode("a");
  present.PutNode(NodeOf("c", {8}));
  EXPECT_THAT(Figures(present), ElementsAre(2, 0, 2));
  EXPECT_THAT(Figures(fork), ElementsAre(4, 6, 0, 10));
  EXPECT_EQ(fork.FindNodeInfo("c"), nullptr);
}

TEST_F(WhatIf, AForkCopiesOnlyTheNodesThatChange) {
  Snapshot fork = present.Fork();
  Add(fork, "second", 6, "a", 1);
  EXPECT_NE(fork.FindNodeInfo("a"), present.FindNodeInfo("a"));
  EXPECT_EQ(fork.FindNodeInfo("b"), present.FindNodeInfo("b"));
}

TEST_F(WhatIf, RollsBackToEachCheckpointAndCanDoSoAgain) {
  const Snapshot::Checkpoint start = present.SetCheckpoint();
  Add(present, "second", 6, "a", 1);
  const Snapshot::Checkpoint middle = present.SetCheckpoint();
  for (int round = 0; round < 2; ++round) {
    Remove(present, "first", "a");
    Add(present, "third", 2, "b", 0);
    Add(present, "fourth", 1, "b", 0);
    EXPECT_THAT(Figures(present), ElementsAre(0, 6, 3, 9));
    present.RollBack(middle);
    EXPECT_THAT(Figures(present), ElementsAre(4, 6, 0, 10));
  }
  present.RollBack(start);
  EXPECT_THAT(Figures(present), ElementsAre(4, 0, 0, 4));
}

TEST_F(WhatIf, ASliceFollowsItsCardWhenTheNodesCardsChange) {
  Add(present, "second", 6, "a", 1);
  Remove(present, "first", "a");
  Node fewer = NodeOf("a", {16, 16});
  fewer.cards.erase(fewer.cards.begin());
  present.PutNode(fewer);
  EXPECT_THAT(Figures(present), ElementsAre(6, 0, 6));
}

}  // namespace
}  // namespace gpuslice::builders

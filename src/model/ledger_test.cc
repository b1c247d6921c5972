#include "model/ledger.h"

#include <gmock/gmock.h>

#include "model/builders.h"

namespace gpuslice::builders {
namespace {

TEST(Ledger, CountsTheCpuOfEveryPodOnANode) {
  Ledger ledger;
  Pod plain{.uid = "plain", .node = "n", .request = {.host = {.millicores = 3000}}};
  Pod gpu = PlacedOn(PodOf("gpu", 4), "n", OnCard(0));
  gpu.request.host.millicores = 500;
  ledger.ReplacePods({plain}, 0);
  Node node = NodeOf("n", {16});
  node.allocatable.millicores = 8000;
  ledger.PutNode(node);
  const Occupancy& occupancy = ledger.FindNodeInfo("n")->occupancy;
  EXPECT_EQ(occupancy.free.millicores, 5000);
  ledger.Book(gpu);
  EXPECT_EQ(occupancy.free.millicores, 4500);
  ledger.PutPod(gpu, 0);
  EXPECT_EQ(occupancy.free.millicores, 4500);
  plain.phase = Phase::kFinished;
  ledger.PutPod(plain, 0);
  EXPECT_EQ(occupancy.free.millicores, 7500);
}

TEST(Ledger, KeepsAQuotasTotalThroughEveryKindOfChange) {
  Ledger ledger;
  const auto used = [&] { return Bytes(ledger.AllowanceIn("ns").value().entries.at(0).used); };
  Pod whole = PlacedOn(PodOf("whole", 1), "n", OnCard(0));
  whole.request.containers.front().memory = {};
  ledger.ReplacePods({whole}, 0);
  ledger.SetQuotas({{"ns", {.ns = "ns", .name = "q", .limits = {{.hard = GiB(99).count()}}}}});
  EXPECT_EQ(used(), GiB(0));
  ledger.PutNode(NodeOf("n", {16, 16}));
  EXPECT_EQ(used(), GiB(16));
  ledger.PutNode(NodeOf("n", {24, 16}));
  EXPECT_EQ(used(), GiB(24));
  const Pod share = PlacedOn(PodOf("share", 4), "n", OnCard(1));
  ledger.Book(share);
  EXPECT_EQ(used(), GiB(28));
  EXPECT_EQ(ledger.AllowanceFor(share).value_or(Allowance()).entries.at(0).used, GiB(24).count())
      << "its own is left out";
  ledger.PutPod(share, 0);
  ledger.PutPod(share, 0);
  EXPECT_EQ(used(), GiB(28));
  ledger.ReplacePods({share}, 0);
  EXPECT_EQ(used(), GiB(4));
  ledger.RemoveNode("n");
  EXPECT_EQ(used(), GiB(0));
}

TEST(Ledger, ALateBookingOfAPodThatWasSeenBoundDoesNotCountItTwice) {
  Ledger ledger;
  ledger.PutNode(NodeOf("n", {16}));
  const Pod bound = PlacedOn(PodOf("p", 4), "n", OnCard(0));
  ledger.PutPod(bound, 1);
  EXPECT_FALSE(ledger.IsOpen(ledger.Book(bound)));
  EXPECT_EQ(ledger.PodsOn("n").size(), 1);
}

TEST(Ledger, ReportsEachGpuPodsComingAndGoingOnce) {
  Ledger ledger;
  ledger.ReplacePods({PodOf("b", 1), PodOf("a", 1), {.uid = "plain"}}, 0);
  ledger.PutPod(PlacedOn(PodOf("a", 1), "n", OnCard(0)), 0);
  const auto named = [](const char* name) { return testing::Field(&Pod::name, name); };
  EXPECT_THAT(ledger.TakeTurnover(), testing::FieldsAre(testing::ElementsAre(named("a"), named("b")), 0));
  ledger.ReplacePods({PodOf("b", 1), PodOf("c", 1)}, 0);
  ledger.RemovePod("a", 0);
  EXPECT_THAT(ledger.TakeTurnover(), testing::FieldsAre(testing::ElementsAre(named("c")), 1));
}

TEST(Ledger, NodesShareAClassUntilTheirCardsDiffer) {
  Ledger ledger;
  Node other = NodeOf("b", {16});
  other.cards[0].id = "another";
  other.allocatable.millicores = 1;
  ledger.ReplaceNodes({NodeOf("a", {16}), other});
  EXPECT_EQ(ledger.FindNodeInfo("a")->node_class, ledger.FindNodeInfo("b")->node_class);
  ledger.Withdraw({{"b", {"another"}}});
  EXPECT_EQ(ledger.snapshot().NodeClasses().size(), 2);
  ledger.ReplaceNodes({other});
  ASSERT_EQ(ledger.snapshot().NodeClasses().size(), 1);
  EXPECT_TRUE(ledger.FindNodeInfo("b")->node_class->cards[0].withdrawn);
}

}  // namespace
}  // namespace gpuslice::builders

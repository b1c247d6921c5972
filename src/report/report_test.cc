#include <gmock/gmock.h>

#include "model/builders.h"
#include "report/cause.h"
#include "report/status.h"

namespace gpuslice::report {
namespace {

using builders::NodeOf;
using builders::OnCard;
using builders::PodOf;
using testing::HasSubstr;

class CapacityTest : public testing::Test {
 protected:
  void SetUp() override { ledger.ReplaceNodes({NodeOf("a", {16, 16, 8})}); }
  void Runs(const std::string& name, int size, int card) {
    ledger.PutPod(PlacedOn(PodOf(name, size), "a", OnCard(card)), 0);
  }
  [[nodiscard]] Totals All() const { return CapacityOf(ledger, ledger.NodeInfos()).all; }

  Ledger ledger;
};

TEST_F(CapacityTest, PiecesAreScatteredIfTheMedianPodWouldNotFitThem) {
  EXPECT_EQ(All().scattered, Bytes());
  Runs("p", 13, 0);
  Runs("q", 5, 1);
  Runs("r", 4, 1);
  EXPECT_EQ(All().free, GiB(18));
  EXPECT_EQ(All().scattered, GiB(3));
  EXPECT_EQ(All().largest_fit, GiB(8));
}

TEST_F(CapacityTest, APodThatWaitsForRoomSetsTheYardstick) {
  Runs("p", 13, 0);
  Runs("q", 5, 1);
  ledger.PutPod(PodOf("hopeless", 20), 0);
  ledger.PutPod(PodOf("waits for something else", 1), 0);
  EXPECT_EQ(All().scattered, GiB(3));
  ledger.PutPod(PodOf("waits for room", 12), 0);
  EXPECT_EQ(All().scattered, GiB(14)) << "the empty card is small, and not scattered";
}

TEST_F(CapacityTest, OnlyOpenCardsHaveFreeMemory) {
  ledger.Withdraw({{"a", {"0", "1"}}});
  EXPECT_EQ(All().closed, 2);
  EXPECT_EQ(All().largest_fit, GiB(8));
  Node cordoned = NodeOf("a", {16, 16, 8});
  cordoned.cordoned = true;
  ledger.PutNode(cordoned);
  EXPECT_EQ(All().free, Bytes());
  EXPECT_EQ(All().size, GiB(40));
}

class SelectionTest : public CapacityTest {
 protected:
  void SetUp() override {
    Node mixed = NodeOf("a", {16, 24, 24});
    mixed.cards[0].model = "T4";
    mixed.cards[1].healthy = false;
    mixed.cards[2].cordoned = true;
    ledger.ReplaceNodes({mixed, NodeOf("b", {80})});
    Runs("p", 10, 0);
    Pod other = PodOf("q", 4);
    other.ns = "team";
    ledger.PutPod(PlacedOn(other, "a", OnCard(0)), 0);
  }
  [[nodiscard]] Json Summary(const Selection& selection) const {
    return At(ToJson(StatusOf(ledger, {}, selection)), "summary");
  }
};

TEST_F(SelectionTest, ANamespaceHasItsOwnBookingsAndMayUseAnyCard) {
  EXPECT_EQ(At(Summary({.ns = "team"}), "namespaceBookedBytes"), GiB(4).count());
  EXPECT_EQ(At(Summary({.ns = "team", .model = "unknown"}), "namespaceBookedBytes"), 0);
  EXPECT_EQ(At(Summary({.ns = "idle"}), "largestFitBytes"), GiB(80).count());
}

TEST_F(SelectionTest, AModelHasTheFiguresOfItsRowInTheWholeStatus) {
  const Status whole = StatusOf(ledger, {}, {});
  const Status t4 = StatusOf(ledger, {}, {.model = "t4"});
  EXPECT_EQ(t4.capacity.all.cards, 1);
  EXPECT_EQ(t4.nodes.at(0).cards.size(), 1);
  EXPECT_EQ(t4.capacity.all.scattered, GiB(2));
  EXPECT_EQ(t4.capacity.all.scattered, whole.capacity.by_model.at("T4").scattered);
}

TEST_F(SelectionTest, AFaultIsNotCountedAsACordon) {
  EXPECT_EQ(ToText(At(Summary({}), "closedCardsByState")), R"({"unhealthy":1,"cordoned":1})");
}

TEST(UsageAddress, OfAnAgentThatListensEverywhereIsItsNodes) {
  Node node = NodeOf("a", {16});
  node.agent_address = "0.0.0.0:32765";
  node.address = "fd00::7";
  EXPECT_EQ(UsageAddressOf(node), "[fd00::7]:32765");
  node.address = "host/path?";
  EXPECT_EQ(UsageAddressOf(node), "");
}

std::string FailureIn(const std::string& message) {
  const auto cause = FailedCallIn({.kind = SchedulingCondition::Kind::kError, .message = message});
  return cause ? ToString(cause->reason) + ": " + cause->advice.cause : "none";
}

TEST(FailedCall, IsToldFromTheWordsOfOldAndNewSchedulers) {
  EXPECT_EQ(FailureIn("Post http://127.0.0.1:32766/gpushare-scheduler/filter: dial tcp 127.0.0.1:32766: "
                      "connect: connection refused"),
            "ExtenderUnreachable: kube-scheduler cannot reach the extender at "
            "http://127.0.0.1:32766/gpushare-scheduler/filter (connection refused)");
  EXPECT_THAT(FailureIn(R"(Post "http://x/filter": context deadline exceeded)"),
              HasSubstr("http://x/filter (context deadline exceeded)"));
  EXPECT_THAT(FailureIn("failed filter with extender at URL http://x/filter, code 404"),
              HasSubstr("ExtenderMisconfigured"));
  EXPECT_EQ(FailureIn(R"(running PreBind plugin "VolumeBinding": Get "https://api/volumes": EOF)"), "none");
}

}  // namespace
}  // namespace gpuslice::report

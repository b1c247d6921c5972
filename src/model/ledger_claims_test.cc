#include <gmock/gmock.h>

#include "model/builders.h"
#include "model/ledger.h"

namespace gpuslice {
namespace {

class LedgerClaimsTest : public testing::Test {
 protected:
  void SetUp() override {
    ledger.PutNode(builders::NodeOf("n", {16, 16}));
    ledger.SetQuotas({{"ns", {.limits = {{.resource = QuotaResource::kCards, .hard = 9}}}}});
    ledger.EndClaimList(1);
  }

  // Of 4 GiB on each card.
  static Claim ClaimOn(const std::vector<std::string>& cards, Revision revision) {
    const Amount four{.kind = Amount::Kind::kBytes, .value = GiB(4).count()};
    Claim claim{.uid = "c",
                .ns = "ns",
                .name = "c",
                .revision = revision,
                .requests = {{{.name = "r", .memory = four}}}};
    for (const std::string& card : cards)
      claim.allocation.push_back({.request = "r", .card = card, .share = {.memory = GiB(4)}});
    claim.node = cards.empty() ? "" : "n";
    return claim;
  }

  static Pod User(const std::string& uid, const std::string& node) {
    const PodClaims claims{.entries = {{.name = "gpu", .claim = "c"}}};
    return {.uid = uid, .ns = "ns", .node = node, .claims = std::make_shared<const PodClaims>(claims)};
  }

  [[nodiscard]] std::vector<int> Booked() const {
    return builders::Gibibytes(ledger.FindNodeInfo("n")->occupancy.booked);
  }

  Ledger ledger;
};

TEST_F(LedgerClaimsTest, AClaimCountsOnceFromItsFirstPodToItsLastInAnyOrderOfEvents) {
  ledger.PutPod(User("b", "n"), 2);
  ledger.PutPod(User("a", "n"), 3);
  EXPECT_EQ(Booked(), std::vector({0, 0}));
  ledger.PutClaim(ClaimOn({"1"}, 4), 4);
  ledger.PutPod(User("c", "n"), 5);
  for (const char* uid : {"a", "c", "b"}) {
    EXPECT_EQ(Booked(), std::vector({0, 4})) << uid;
    EXPECT_EQ(ledger.AllowanceIn("ns").value_or(Allowance()).entries.at(0).used, 1);
    ledger.RemovePod(uid, 6);
  }
  EXPECT_EQ(Booked(), std::vector({0, 0}));
}

TEST_F(LedgerClaimsTest, APodThatIsBookedLeavesNothingForTheNextToAsk) {
  ledger.PutClaim(ClaimOn({"0"}, 2), 2);
  ledger.PutPod(User("a", ""), 3);
  ledger.PutPod(User("b", ""), 4);
  EXPECT_EQ(Booked(), std::vector({0, 0})) << "kube-scheduler's choice alone books nothing";
  const auto asked_by_b = [&] { return TotalMemory(ledger.FindPod("b")->request, GiB(16), {}); };
  const Ledger::BookingId booking =
      ledger.Book(PlacedOn(*ledger.FindPod("a"), "n", {.cards = {{"gpu/r", {"0"}}}}));
  EXPECT_EQ(asked_by_b(), Bytes());
  EXPECT_FALSE(ledger.IsClaimUnused(*ledger.FindClaim("ns", "c"), *ledger.FindPod("b")));
  ledger.Release(booking);
  EXPECT_EQ(asked_by_b(), GiB(4));
  EXPECT_TRUE(ledger.IsClaimUnused(*ledger.FindClaim("ns", "c"), *ledger.FindPod("b")));
}

TEST_F(LedgerClaimsTest, APodCannotHaveAllOfAClaimThatAnotherHasDivided) {
  Claim claim = ClaimOn({"0"}, 2);
  claim.requests.push_back({{.name = "s"}});
  ledger.PutClaim(claim, 2);
  const auto put = [&](const std::string& uid, const std::string& node, const std::string& request) {
    Pod pod = User(uid, node);
    PodClaims claims = *pod.claims;
    claims.entries[0].users = {{.container = "main", .request = request}};
    pod.claims = std::make_shared<const PodClaims>(claims);
    ledger.PutPod(pod, 3);
  };
  put("first", "n", "r");
  put("one", "", "s");
  put("all", "", "");
  EXPECT_EQ(ledger.FindPod("one")->request.flaw.Text(), "");
  EXPECT_THAT(ledger.FindPod("all")->request.flaw.Text(), testing::HasSubstr("name one request"));
  ledger.RemovePod("first", 4);
  EXPECT_EQ(ledger.FindPod("all")->request.flaw.Text(), "");
}

TEST_F(LedgerClaimsTest, ALateWatchOrListDoesNotUndoAMove) {
  ledger.PutClaimIfNewer(ClaimOn({"1"}, 9));
  ledger.PutPod(User("a", "n"), 10);
  ledger.PutClaim(ClaimOn({"0"}, 7), 7);
  ledger.PutClaim(ClaimOn({}, 8), 8);
  ledger.BeginClaimList();
  ledger.EndClaimList(8);
  EXPECT_EQ(Booked(), std::vector({0, 4}));
  ledger.RemoveClaim("ns", "c", 11);
  ledger.PutClaimIfNewer(ClaimOn({"1"}, 9));
  EXPECT_EQ(Booked(), std::vector({0, 0}));
}

TEST_F(LedgerClaimsTest, ACardThatIsAllocatedTwiceCountsTwice) {
  ledger.PutClaim(ClaimOn({"0", "0"}, 2), 2);
  ledger.PutPod(User("a", "n"), 3);
  EXPECT_EQ(Booked(), std::vector({8, 0}));
}

}  // namespace
}  // namespace gpuslice

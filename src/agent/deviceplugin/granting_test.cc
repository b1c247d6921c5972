#include "agent/grants/granting.h"

#include <gmock/gmock.h>

#include "agent/deviceplugin/matching.h"
#include "agent/deviceplugin/recovery.h"
#include "model/builders.h"

namespace gpuslice::agent {
namespace {

using builders::Asking;
using builders::kDevice;
using builders::OnCard;
using testing::ElementsAre;
using testing::IsEmpty;

class Granting : public testing::Test {
 protected:
  // A pod that the API server shows on the node, and that the kubelet lists with no devices.
  Pod& Arrive(const std::string& name, int gibibytes, std::optional<Placement> record = std::nullopt) {
    listed.push_back({.ns = "ns", .name = name, .containers = {{"main", {}}}});
    Pod& pod = pods[name].pod = builders::PodOf(name, gibibytes);
    pod.node = "n";
    pod.record = std::move(record);
    return pod;
  }

  [[nodiscard]] std::vector<std::string> Candidates(std::int64_t count = 1) const {
    std::vector<std::string> names;
    for (const Candidate& found : MatchAllocate(kDevice, count, listed, pods, grants).candidates) {
      names.push_back(found.pod->pod.name + "/" + found.container->name);
    }
    return names;
  }

  [[nodiscard]] std::string CardFor(const std::string& name) const {
    const auto decision = Decide(pods.at(name).pod, node, pods, grants, {}, TightestFit());
    if (!decision) return "refused";
    return decision->placement.cards.at("main").at(0) +
           (decision->origin == Grant::Origin::kMoved ? " moved" : "");
  }

  Node node = builders::NodeOf("n", {16, 16});
  std::vector<ListedPod> listed;
  Pods pods;
  Grants grants;
};

TEST_F(Granting, OldKubeletsAlsoListPodsThatHaveEndedOrBeenRejected) {
  Arrive("done", 4).phase = Phase::kFinished;
  Arrive("unserved", 4).phase = Phase::kStarted;
  Arrive("refused", 4);
  grants["refused"].refused = true;
  Arrive("new", 4);
  EXPECT_THAT(Candidates(), ElementsAre("new/main"));
  EXPECT_THAT(Candidates(2), IsEmpty());

  Pod& rejected = Arrive("rejected", 4);
  EXPECT_THAT(Candidates(), ElementsAre("new/main", "rejected/main")) << "it must not guess";
  rejected.phase = Phase::kFinished;
  EXPECT_THAT(Candidates(), ElementsAre("new/main"));
}

TEST_F(Granting, APodThatWantsACardToItselfLeavesOneThatAnEarlierPodIsOn) {
  Arrive("other", 2, OnCard(0)).phase = Phase::kStarted;
  Arrive("mutex", 2, OnCard(0)).request.containers.front().sharing = Sharing::kNone;
  pods["mutex"].came_after = pods["mutex"].came_by = 5;
  pods["other"].came_by = 4;
  EXPECT_EQ(CardFor("mutex"), "1 moved");
  pods["other"].came_by = 6;
  EXPECT_EQ(CardFor("mutex"), "0") << "the scheduler put the other there later, as it may";
}

TEST_F(Granting, ABoundPodThatTheKubeletDoesNotListYetIsNoCandidate) {
  Arrive("later", 4);
  listed = {{.ns = "ns", .name = "unknown"}};
  EXPECT_THAT(Candidates(), IsEmpty());
  EXPECT_THAT(MatchAllocate(kDevice, 1, listed, pods, grants).strangers, ElementsAre("ns/unknown"));
}

TEST_F(Granting, UnlistedContainersAreServedInOrderFromMemoryOrFromTheCheckpoint) {
  Arrive("p", 1).request.containers = {Asking("i1", 1, Role::kInit), Asking("i2", 1, Role::kInit),
                                       Asking("main", 1)};
  EXPECT_THAT(Candidates(), ElementsAre("p/i1"));
  grants["p"].served = {{"i1", kDevice}, {"i2", kDevice}};
  EXPECT_THAT(Candidates(), ElementsAre("p/main"));

  // The kubelet restarted, and had stored only the first reply.
  RecoverGrants(grants,
                {{.pod_uid = "p",
                  .container = "i1",
                  .resource = kDevice,
                  .variables = {{"NVIDIA_VISIBLE_DEVICES", "1"}}}},
                kDevice, node, {});
  EXPECT_THAT(Candidates(), ElementsAre("p/i2"));

  grants.clear();
  listed[0].containers["main"] = {kDevice};
  EXPECT_THAT(Candidates(), IsEmpty());
}

TEST_F(Granting, AnUnplacedPodTakesNoRoomThatIsBookedOrGranted) {
  Arrive("booked", 10, OnCard(0));
  Arrive("unplaced", 10);
  Arrive("also-unplaced", 16);
  EXPECT_EQ(CardFor("unplaced"), "1");
  grants["unseen"] = {.placement = OnCard(1), .pod = PlacedOn(builders::PodOf("unseen", 10), "n", OnCard(1))};
  EXPECT_EQ(CardFor("unplaced"), "refused");
}

TEST_F(Granting, OfTwoBookedOnOneCardTheFirstStaysAndTheSecondMoves) {
  Arrive("first", 10, OnCard(0));
  const Pod& second = Arrive("second", 10, OnCard(0));
  EXPECT_EQ(CardFor("first"), "0");
  grants["first"].placement = OnCard(0);
  EXPECT_EQ(CardFor("second"), "1 moved");

  pods["first"].pod.record = OnCard(1);
  EXPECT_EQ(CardFor("second"), "1 moved") << "an edited record frees nothing";
  grants[second.uid].placement = OnCard(1);
  EXPECT_EQ(CardFor("second"), "1") << "its later containers follow the first";
}

TEST_F(Granting, ALaterRecordGivesWayToAnEarlierBooking) {
  Arrive("booked", 10, OnCard(0));
  Arrive("forged", 10, OnCard(0));
  pods["booked"].came_by = pods["forged"].came_after = 5;
  pods["forged"].came_by = 6;
  EXPECT_EQ(CardFor("forged"), "1 moved");
  EXPECT_EQ(CardFor("booked"), "0");
}

TEST_F(Granting, HandWrittenAnnotationsGiveWayToOurBookings) {
  Arrive("booked", 10, OnCard(0));
  Arrive("by-hand", 10).legacy = OnCard(0);
  EXPECT_EQ(CardFor("by-hand"), "1 moved");
}

TEST_F(Granting, ARunningPodWithNoKnownCardIsCountedOnAll) {
  Arrive("adrift", 10).phase = Phase::kStarted;
  Arrive("new", 10, OnCard(0));
  EXPECT_EQ(CardFor("new"), "refused");
}

TEST_F(Granting, AListEndsOnlyTheGrantsThatAreOlderThanIt) {
  const Time list_asked = Time() + Duration(5);
  grants["gone"].made = list_asked - Duration(1);
  grants["newer"].made = list_asked + Duration(1);
  DropEndedGrants(grants, pods, list_asked);
  EXPECT_THAT(grants, ElementsAre(testing::Key("newer")));
}

TEST_F(Granting, APodThatGpushareStartedIsAdoptedInTheUnitItWasGiven) {
  node.units.gpushare = MemoryUnit::kMiB;
  Pod& pod = Arrive("theirs", 0);
  pod.request.containers[0].memory = {.kind = Amount::Kind::kGpushareUnits, .value = 6};
  pod.legacy = {.cards = {{"main", {MinorId(1)}}}};
  pod.phase = Phase::kStarted;
  pods["theirs"].annotations = {{"ALIYUN_COM_GPU_MEM_DEV", "15"}};
  AdoptIfStarted(grants, pods["theirs"], node, {});
  EXPECT_THAT(builders::Gibibytes(ChargeOf(AsGranted(pod, grants, node), node)), ElementsAre(0, 6));
}

}  // namespace
}  // namespace gpuslice::agent

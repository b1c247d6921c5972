#include "report/pending/verdicts.h"

#include <gmock/gmock.h>

#include "model/builders.h"
#include "report/pending/scheduler_message.h"

namespace gpuslice::report {
namespace {

using builders::NodeOf;
using builders::OnCard;
using builders::PodOf;
using testing::HasSubstr;
using testing::Not;

class VerdictsTest : public testing::Test {
 protected:
  void Runs(Pod pod, const std::string& node, int card) {
    ledger.PutPod(PlacedOn(std::move(pod), node, OnCard(card)), 0);
  }

  // As the scheduler judges, from kube-scheduler's message.
  std::string Why(Pod pod, const std::string& message = "") const {
    pod.condition = {.kind = SchedulingCondition::Kind::kNoNode, .message = message};
    NodeFilter filter(pod, TightestFit(), ledger.AllowanceFor(pod));
    const SchedulerMessage said(pod, ledger);
    const Verdicts verdicts =
        JudgeNodes(ledger.snapshot(), pod, filter, [&](const NodeInfo& info, bool cards_would_do) {
          return said.ObstaclesOn(info, cards_would_do, std::nullopt);
        });
    return verdicts.fitting.empty()
               ? ToString(verdicts.overall.reason) + ": " + verdicts.overall.advice.Text()
               : "fits";
  }

  void LimitTo(Bytes hard) {
    ledger.SetQuotas(
        {{"ns", Quota{.ns = "ns", .name = "q", .limits = {{.quota = "q", .hard = hard.count()}}}}});
  }

  static Pod Replica(const std::string& name, int size, Controller owner = Controller::kController) {
    Pod pod = PodOf(name, size);
    pod.owner = owner;
    pod.readiness = Readiness::kReady;
    pod.labels = InternedText(R"({"pod-template-hash":"x"})");
    return pod;
  }

  Ledger ledger;
};

TEST_F(VerdictsTest, ASentenceHasOneUnit) {
  ledger.PutNode(NodeOf("a", {16, 16}));
  Pod pod = PodOf("p", 0);
  pod.request.containers[0].memory.value = MiB(200'000).count();
  EXPECT_THAT(Why(pod), HasSubstr("needs 200000 MiB on one card, but the largest card has 16384 MiB"));
  Runs(PodOf("0", 10), "a", 0);
  Runs(PodOf("1", 10), "a", 1);
  pod.request.containers[0].memory.value = MiB(7000).count();
  EXPECT_THAT(
      Why(pod),
      HasSubstr("7000 MiB on one card, but the most free on one card is 6144 MiB (12288 MiB are free"));
  LimitTo(GiB(22));
  EXPECT_THAT(Why(pod),
              HasSubstr("7000 MiB of GPU memory, but ResourceQuota q of 22528 MiB leaves 2048 MiB"));
}

TEST_F(VerdictsTest, NobodyIsToldToWaitForMoreThanTheWholeQuota) {
  ledger.PutNode(NodeOf("a", {80}));
  LimitTo(GiB(40));
  Runs(PodOf("runs", 8), "a", 0);
  EXPECT_THAT(Why(PodOf("p", 36)), HasSubstr("wait for a pod of the namespace"));
  EXPECT_THAT(Why(PodOf("p", 70)),
              testing::AllOf(HasSubstr("larger than the whole quota"), Not(HasSubstr("wait"))));
}

TEST_F(VerdictsTest, NobodyIsToldToWaitForWhatNoPodHolds) {
  Node node = NodeOf("a", {16});
  node.cards[0].foreign = node.cards[0].withheld = GiB(10);
  ledger.PutNode(node);
  EXPECT_THAT(Why(PodOf("p", 8)),
              testing::AllOf(HasSubstr("processes outside gpuslice"), Not(HasSubstr("wait"))));
  Pod pair = PodOf("pair", 10);
  pair.request.containers.push_back(builders::Asking("second", 10));
  EXPECT_THAT(Why(pair), testing::AllOf(HasSubstr("even if every other pod ended"), Not(HasSubstr("wait"))));
}

TEST_F(VerdictsTest, TheClosedCardOrNodeThatHasRoomIsNamed) {
  Node node = NodeOf("a", {16, 16, 4});
  node.cards[1].cordoned = node.cards[2].cordoned = true;
  node.cards[1].minor = 3;
  ledger.PutNode(node);
  Runs(PodOf("runs", 12), "a", 0);
  EXPECT_EQ(Why(PodOf("p", 8)),
            "MemoryTaken: needs 8 GiB on one card, but the most free on one card is 4 GiB, and card 1 (GPU3) "
            "of a has room but is cordoned; ask an operator to run kubectl gpuslice uncordon a 1, or else "
            "ask for less or wait for a pod to end");
  Runs(PodOf("stays", 12), "a", 1);
  EXPECT_THAT(Why(PodOf("p", 8)), Not(HasSubstr("uncordon")));
  Node cordoned = NodeOf("b", {16});
  cordoned.cordoned = true;
  ledger.PutNode(cordoned);
  EXPECT_THAT(Why(PodOf("p", 8), "0/2 nodes are available: 1 node(s) were unschedulable"),
              HasSubstr("kubectl uncordon b, or else"));
  ledger.PutNode(NodeOf("c", {16}));
  ledger.Withdraw({{"c", {"0"}}});
  EXPECT_THAT(Why(PodOf("p", 8), "1 node(s) were unschedulable"),
              HasSubstr("kubectl edit configmap unhealthy-gpu-c"));
}

TEST_F(VerdictsTest, ARolloutThatWaitsForItselfIsToldSo) {
  ledger.PutNode(NodeOf("a", {16}));
  Runs(Replica("web-5d4f8b7c96-aaaaa", 10), "a", 0);
  const Pod next = Replica("web-7c9b6d5f44-bbbbb", 10);
  EXPECT_THAT(Why(next), testing::AllOf(HasSubstr("its own Deployment web"), HasSubstr("maxSurge: 0"),
                                        Not(HasSubstr("wait for"))));
  for (const char* other : {"web-5d4f8b7c96-ccccc", "web-migrate-ccccc", "api-7c9b6d5f44-ccccc"})
    EXPECT_THAT(Why(Replica(other, 10)), HasSubstr("wait for a pod to end")) << other;

  ledger.PutNode(NodeOf("b", {16}));
  LimitTo(GiB(16));
  EXPECT_THAT(Why(next), testing::AllOf(HasSubstr("OverQuota"), HasSubstr("maxSurge: 0")));
  Pod ending = Replica("web-5d4f8b7c96-aaaaa", 10);
  ending.is_ending = true;
  Runs(ending, "a", 0);
  EXPECT_THAT(Why(next), HasSubstr("wait for a pod of the namespace"));
}

TEST_F(VerdictsTest, ADaemonSetThatSurgesIsToldSoToo) {
  ledger.PutNode(NodeOf("a", {16}));
  Runs(Replica("cache-aaaaa", 10, Controller::kDaemonSet), "a", 0);
  EXPECT_THAT(Why(Replica("cache-bbbbb", 10, Controller::kDaemonSet)),
              HasSubstr("kubectl edit daemonset cache -n ns"));
}

TEST_F(VerdictsTest, KubeSchedulersMessageTellsWhichOfItsRulesApplies) {
  ledger.ReplaceNodes({NodeOf("a", {16}), {.name = "control"}, {.name = "worker"}});
  const std::string control =
      "0/3 nodes are available: 1 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }, ";
  for (const auto& [rest, wanted] :
       TextMap{{"2 node(s) had untolerated taint {team: ml}. preemption: none",
                "Taint: on a, the pod does not tolerate the taint team=ml"},
               {"2 node(s) didn't match Pod's node affinity/selector.", "NodeSelector"},
               {"2 Insufficient nvidia.com/cores.", "write nvidia.com/gpucores"},
               {"2 Insufficient aliyun.com/gpu-count.", "WholeCardCount"},
               {"1 node(s) had untolerated taint {a: }, 1 node(s) didn't match Pod's node affinity/selector",
                "OtherRule"},
               {"2 node(s) didn't match pod anti-affinity rules.", "fits"}}) {
    EXPECT_THAT(Why(PodOf("p", 4), control + rest), HasSubstr(wanted));
  }
  EXPECT_THAT(Why(PodOf("p", 20), control + "2 Insufficient aliyun.com/gpu-mem."),
              HasSubstr("CardsTooSmall"));
}

}  // namespace
}  // namespace gpuslice::report

#include <gmock/gmock.h>

#include "api/compat/inspection.h"
#include "api/node.h"
#include "api/pod.h"
#include "api/records.h"
#include "model/builders.h"

namespace gpuslice::builders {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Pod PodWith(const std::string& limits, const TextMap& annotations = {}) {
  Json pod =
      ParseJson(R"({"spec": {"containers": [{"name": "main", "resources": {"limits": {)" + limits + "}}}]}}")
          .value();
  pod.as_object()["metadata"] = {{"uid", "u"}, {"annotations", ToJson(annotations)}};
  return ReadPod(pod);
}

Bytes OnA16GiBCard(const Pod& pod) { return WholePodLoad(pod, Node{}, GiB(16)).memory; }

TEST(ReadPod, ReadsEachSpellingsAmount) {
  EXPECT_EQ(OnA16GiBCard(PodWith(R"("aliyun.com/gpu-mem": "4")")), GiB(4));
  EXPECT_EQ(OnA16GiBCard(PodWith(R"("aliyun.com/gpu-mem": 4)")), GiB(4));
  EXPECT_EQ(OnA16GiBCard(PodWith(R"("aliyun.com/gpu-mem": "3k")")), GiB(3000));
  EXPECT_EQ(OnA16GiBCard(PodWith(R"("gpuslice.io/gpus": "1", "gpuslice.io/memory": "1536Mi")")), MiB(1536));
  EXPECT_EQ(OnA16GiBCard(PodWith(R"("gpuslice.io/gpus": "1", "gpuslice.io/compute": "30")")), GiB(16));
  EXPECT_FALSE(
      AsksForGpu(PodWith(R"("aliyun.com/gpu-mem": "0", "gpuslice.io/gpus": "0", "nvidia.com/gpu": "0")")));
}

TEST(ReadPod, AFlawedRequestSaysHowToMendItAndNeverBooksTooLittle) {
  const auto expect = [](const std::string& limits, const std::string& flaw, Bytes at_least) {
    const Pod pod = PodWith(limits);
    EXPECT_THAT(pod.request.flaw.Text(), HasSubstr(flaw));
    EXPECT_GE(OnA16GiBCard(pod), at_least) << limits;
  };
  expect(R"("gpuslice.io/memory": "4Gi")",
         R"(container main would start with no card; add the line "gpuslice.io/gpus: 1")", GiB(4));
  expect(R"("gpuslice.io/gpus": "1", "gpuslice.io/memory": "4")", "add a unit, as in 4Gi", GiB(16));
  expect(R"("gpuslice.io/gpus": "1", "gpuslice.io/memory": "4096")", "as in 4096Mi", GiB(16));
  expect(R"("gpuslice.io/gpus": "1", "gpuslice.io/memory": "0")", "out for a whole card", GiB(16));
  expect(R"("gpuslice.io/gpus": "1", "gpuslice.io/compute": "1e18")", "ask for 1 to 100", GiB(16));
  expect(
      R"("aliyun.com/gpu-mem": "16Gi")",
      R"(write "aliyun.com/gpu-mem: 16" if the nodes count in GiB, or "aliyun.com/gpu-mem: 16384" if in MiB)",
      GiB(16));
  expect(R"("aliyun.com/gpu-mem": "-4")", "a plain count", GiB(16));
  expect(R"("aliyun.com/gpu-mem": "4", "gpuslice.io/memory": "8Gi")", "keep one", GiB(8));
}

TEST(ReadPod, TakesAnyJson) {
  for (const char* text :
       {"null", "[]", R"({"spec": 1})", R"({"spec": {"containers": [1, null, {"resources": []}]}})"}) {
    EXPECT_FALSE(AsksForGpu(ReadPod(ParseJson(text).value()))) << text;
  }
}

TEST(ReadPod, BelievesTheRightAnnotation) {
  const auto charge = [](const TextMap& annotations) {
    return Gibibytes(ChargeOf(PodWith(R"("aliyun.com/gpu-mem": "4")", annotations), NodeOf("n", {16, 16})));
  };
  const std::pair<std::string, std::string> index = {"ALIYUN_COM_GPU_MEM_IDX", "1"};
  EXPECT_THAT(charge({index, {"ALIYUN_COM_GPU_MEM_POD", "1"}}), ElementsAre(0, 4));
  EXPECT_THAT(charge({index, {"scheduler.framework.gpushare.allocation", R"({"0": {"0": 4}})"}}),
              ElementsAre(4, 0));
  EXPECT_THAT(charge({index, {kPlacementAnnotation, WritePlacementRecord("u", OnCard(0))}}),
              ElementsAre(4, 0));
  EXPECT_THAT(charge({index, {kPlacementAnnotation, WritePlacementRecord("copied", OnCard(0))}}),
              ElementsAre(0, 4));
  EXPECT_THAT(charge({index, {kPlacementAnnotation, R"({"version": 2, "uid": "u"})"}}), ElementsAre(4, 4));
  EXPECT_THAT(charge({{"ALIYUN_COM_GPU_MEM_IDX", "one"}}), ElementsAre(4, 4));
}

// Clusters hold records in these exact forms, so every later release must read them.
TEST(Records, Version1) {
  const std::string placement =
      R"({"version":1,"uid":"u","containers":{"a":["GPU-1","GPU-2"]},"units":{"aliyun.com/gpu-mem":"MiB"}})";
  const Placement placed{.cards = {{"a", {"GPU-1", "GPU-2"}}}, .units = Units{.gpushare = MemoryUnit::kMiB}};
  EXPECT_EQ(ReadPlacementRecord(placement, "u"), placed);
  EXPECT_EQ(WritePlacementRecord("u", placed), placement);

  const std::string cards =
      R"({"version":1,"cards":[{"uuid":"GPU-1","index":0,"minor":3,"model":"T4","bytes":1024,)"
      R"("healthy":false}],"units":{"aliyun.com/gpu-mem":"MiB"}})";
  const Node node{
      .cards = {{.id = "GPU-1", .minor = 3, .model = "T4", .size = Bytes(1024), .healthy = false}},
      .units = {.gpushare = MemoryUnit::kMiB}};
  Node read;
  ReadCardsRecord(cards, read);
  EXPECT_EQ(read, node);
  EXPECT_EQ(WriteCardsRecord(node), cards);
}

TEST(Records, ANodeRecordThatCannotBeReadOffersNothingAndSaysWhy) {
  Node twins = NodeOf("n", {8, 8});
  twins.cards[1].id = twins.cards[0].id;
  for (const auto& [text, fault] : TextMap{
           {"", "damaged"}, {R"({"version":2})", "newer gpuslice"}, {WriteCardsRecord(twins), "damaged"}}) {
    Node node;
    ReadCardsRecord(text, node);
    EXPECT_THAT(node.fault.Text(), HasSubstr(fault));
    EXPECT_TRUE(node.cards.empty());
  }
}

Node GpushareNode(const std::string& total, const std::string& count) {
  return ReadNode(JsonObject{
      {"status",
       JsonObject{{"capacity", ToJson({{"aliyun.com/gpu-mem", total}, {"aliyun.com/gpu-count", count}})}}}});
}

TEST(ReadNode, GuessesTheUnitOfGpusharesNodes) {
  EXPECT_EQ(GpushareNode("280", "2").cards.at(1).size, GiB(140));
  EXPECT_EQ(GpushareNode("4k", "2").cards.at(1).size, MiB(2000));
  EXPECT_THAT(GpushareNode("16", "0").fault.Text(), HasSubstr("no usable aliyun.com/gpu-count"));
  EXPECT_TRUE(GpushareNode("16", "1e18").cards.empty());
}

TEST(PublishingPatch, AFaultLeavesTheResourcesOfRunningPodsAlone) {
  const Json patch = PublishingPatch(nullptr, {.node = {.fault = Flaw("no driver")}}).value_or(nullptr);
  EXPECT_THAT(TextAt(patch, "metadata", "annotations", kCardsAnnotation), HasSubstr("no driver"));
  EXPECT_TRUE(MembersOf(At(patch, "status", "allocatable")).empty());
}

TEST(Inspect, RoundsSoThatAFullCardReadsFullAndOnlyAnOverbookedOneOver) {
  Node node = NodeOf("n", {0, 4});
  node.cards[0].size = MiB(15800);
  Pod whole = PlacedOn(PodOf("whole", 0), "n", OnCard(0));
  whole.request.containers[0].memory = {};
  Ledger ledger;
  ledger.ReplacePods({whole, PlacedOn(PodOf("over", 5), "n", OnCard(1))}, 0);
  const InspectedNode seen = Inspect(ledger, node, MemoryUnit::kGiB);
  EXPECT_THAT(seen.cards, ElementsAre(testing::FieldsAre(0, 15, 15), testing::FieldsAre(1, 5, 4)));
}

TEST(CardsRecord, GivesOnlyAnAgentAddressThatIsAnAddress) {
  const auto read_back = [](const std::string& address) {
    Node node;
    ReadCardsRecord(WriteCardsRecord({.agent_version = "1.2.3", .agent_address = address}), node);
    return node.agent_address;
  };
  EXPECT_EQ(read_back("10.0.0.7:32765"), "10.0.0.7:32765");
  EXPECT_EQ(read_back("[fd00::7]:1"), "[fd00::7]:1");
  EXPECT_EQ(read_back("10.0.0.7/secret?:80"), "");
  EXPECT_EQ(read_back("example.com:80"), "");
}

TEST(ReadNode, FindsNoFaultInTheCapacityThatAPluginLeftBehind) {
  const auto fault = [](const std::string& allocatable) {
    return ReadNode(
               ParseJson(
                   R"({"status": {"capacity": {"aliyun.com/gpu-mem": "16"}, "allocatable": {"aliyun.com/gpu-mem": ")" +
                   allocatable + R"("}}})")
                   .value())
        .fault.Text();
  };
  EXPECT_EQ(fault("0"), "");
  EXPECT_THAT(fault("16"), testing::HasSubstr("no usable aliyun.com/gpu-count"));
}

}  // namespace
}  // namespace gpuslice::builders

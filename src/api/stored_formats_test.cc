// Records as releases have written them. Add a sample when a format grows, and never change one.
#include <gmock/gmock.h>

#include "api/pod.h"
#include "api/records.h"
#include "model/charge.h"

namespace gpuslice {
namespace {

Node StoredNode(std::string_view record) {
  Node node{.has_agent = true};
  ReadCardsRecord(record, node);
  return node;
}

constexpr std::string_view kFirstCards =
    R"({"version":1,"cards":[{"uuid":"GPU-a","index":0,"minor":1,"model":"Tesla T4","bytes":17179869184,"healthy":true},)"
    R"({"uuid":"GPU-b","index":1,"minor":0,"model":"L4","bytes":25769803776,"healthy":false}],)"
    R"("units":{"aliyun.com/gpu-mem":"MiB"}})";

TEST(StoredCards, WithMigAndLinks) {
  const Node node = StoredNode(
      R"({"version":1,"units":{"aliyun.com/gpu-mem":"GiB"},"links":["NV12/NODE"],"cards":[)"
      R"({"uuid":"GPU-a","index":0,"minor":0,"model":"A100","bytes":80,"healthy":true,"numaNode":1},)"
      R"({"uuid":"MIG-b","index":2,"minor":2,"model":"A100 MIG 3g.40gb","bytes":39,"healthy":true,"mig":)"
      R"({"parent":"GPU-b","device":1,"profile":"3g.40gb","computePercent":42,"gpuInstance":2,"computeInstance":0}},)"
      R"({"uuid":"GPU-c","index":3,"minor":3,"model":"A100","bytes":80,"healthy":true}],"onDemandCards":[)"
      R"({"uuid":"GPU-d","index":1,"minor":1,"model":"A100","bytes":79,"healthy":true,"mig":{"foreignSlices":3,)"
      R"("profiles":[{"name":"3g.40gb","bytes":39,"computePercent":42,"slices":4,"starts":[0,4]}]}}]})");
  ASSERT_EQ(node.cards.size(), 4);
  EXPECT_EQ(node.cards[0].numa_node, 1);
  EXPECT_EQ(
      node.cards[1].mig,
      (Mig{.kind = Mig::Kind::kOnDemand,
           .profiles = {{.name = "3g.40gb", .size = Bytes(39), .compute = 42, .slices = 4, .starts = {0, 4}}},
           .foreign_slices = 3}));
  EXPECT_EQ(node.cards[2].mig, (Mig{.kind = Mig::Kind::kDevice,
                                    .compute = 42,
                                    .profile = "3g.40gb",
                                    .parent = "GPU-b",
                                    .device = 1,
                                    .gpu_instance = 2}));
  EXPECT_EQ(LinkBetween(node, 3, 0), (Link{.nvlinks = 12, .pcie = PciePath::kNode}));
  EXPECT_EQ(LinkBetween(node, 0, 1), Link());
  EXPECT_EQ(StoredNode(WriteCardsRecord(node)), node);
}

TEST(StoredCards, TheFirstForm) {
  const Node node = StoredNode(kFirstCards);
  EXPECT_EQ(
      node,
      (Node{.cards =
                {{.id = "GPU-a", .index = 0, .minor = 1, .model = "Tesla T4", .size = GiB(16)},
                 {.id = "GPU-b", .index = 1, .minor = 0, .model = "L4", .size = GiB(24), .healthy = false}},
            .units = {.gpushare = MemoryUnit::kMiB},
            .has_agent = true}));
  EXPECT_EQ(WriteCardsRecord(node), kFirstCards) << "a program that is not upgraded yet must read it too";
  EXPECT_EQ(StoredNode(
                R"({"version":1,"cards":[],"units":{"aliyun.com/gpu-mem":"GiB"},"fault":"cannot load NVML"})")
                .fault.Text(),
            "cannot load NVML");
}

TEST(StoredCards, WithEveryLaterField) {
  constexpr std::string_view kRecord =
      R"({"version":1,"cards":[{"uuid":"GPU-a","index":2,"minor":3,"model":"T4","bytes":17179869184,"healthy":false,)"
      R"("fault":"Xid 79","maxPods":4,"foreignBytes":2147483648,"withheldBytes":1073741824}],)"
      R"("units":{"aliyun.com/gpu-mem":"GiB","volcano.sh/gpu-memory":"10MiB"},"spellings":["gpuslice","volcano","hami"],)"
      R"("statusOnly":["volcano.sh/gpu-memory"],"excludedCards":2,"agent":{"version":"0.1.0","address":"10.0.0.5:32765"},"away":true})";
  const Node node = StoredNode(kRecord);
  EXPECT_EQ(node, (Node{.cards = {{.id = "GPU-a",
                                   .index = 2,
                                   .minor = 3,
                                   .model = "T4",
                                   .size = GiB(16),
                                   .healthy = false,
                                   .most_pods = 4,
                                   .foreign = GiB(2),
                                   .withheld = GiB(1),
                                   .fault = "Xid 79"}},
                        .units = {.volcano_mebibytes = 10},
                        .has_agent = true,
                        .agent_is_away = true,
                        .spellings = {Spelling::kGpuslice, Spelling::kVolcano, Spelling::kHami},
                        .status_only = {"volcano.sh/gpu-memory"},
                        .excluded_cards = 2,
                        .agent_version = "0.1.0",
                        .agent_address = "10.0.0.5:32765"}));
  EXPECT_EQ(WriteCardsRecord(node), kRecord);
}

TEST(StoredCards, WithResizedAndIdlePods) {
  constexpr std::string_view kRecord =
      R"({"version":1,"cards":[{"uuid":"GPU-a","index":0,"minor":0,"model":"T4","bytes":17179869184,"healthy":true,)"
      R"("withheldBytes":3221225472,"grownBytes":2147483648}],"units":{"aliyun.com/gpu-mem":"GiB"},"resizes":{)"
      R"("u":{"granted":{"a":{"bytes":1073741824,"compute":0}}},)"
      R"("v":{"granted":{},"asked":{"b":{"bytes":6442450944,"compute":50}},"ask":1798717595000000001}},)"
      R"("freed":{"bytes":3221225472,"compute":10},"idlePods":["w"]})";
  const Node node = StoredNode(kRecord);
  EXPECT_EQ(node, (Node{.cards = {{.id = "GPU-a",
                                   .model = "T4",
                                   .size = GiB(16),
                                   .withheld = GiB(1),
                                   .grown = {.memory = GiB(2)}}},
                        .has_agent = true,
                        .resizes = {{"u", {.granted = {{"a", {.memory = GiB(1)}}}}},
                                    {"v",
                                     {.asked = {{"b", {.memory = GiB(6), .compute = 50}}},
                                      .ask_id = 1'798'717'595'000'000'001}}},
                        .idle_pods = {"w"},
                        .freed = {.memory = GiB(3), .compute = 10}}));
  EXPECT_EQ(WriteCardsRecord(node), kRecord);
}

TEST(StoredCards, ANewerVersionGetsNoPodsAndSaysWhy) {
  const Node node = StoredNode(R"({"version":2,"cards":[{"uuid":"GPU-a"}]})");
  EXPECT_THAT(node.cards, testing::IsEmpty());
  EXPECT_THAT(node.fault.Text(), testing::HasSubstr("newer gpuslice"));
}

TEST(StoredCards, AFaultKeepsItsSentenceForEarlierReleasesAndItsPartsBesideIt) {
  const Node node{.fault = Flaw("no NVML (a; b)", "install it"), .lacks_nvml = true};
  const std::string record = WriteCardsRecord(node);
  EXPECT_THAT(record, testing::HasSubstr(R"x("fault":"no NVML (a; b); install it")x"));
  EXPECT_EQ(StoredNode(record).fault, node.fault);
  EXPECT_TRUE(StoredNode(record).lacks_nvml);
  EXPECT_EQ(
      StoredNode(R"({"version":1,"cards":[],"units":{"aliyun.com/gpu-mem":"GiB"},"fault":"none; add one"})")
          .fault,
      Flaw("none", "add one"));
}

TEST(StoredPlacement, EachForm) {
  const std::vector<std::pair<std::string_view, Placement>> samples = {
      {R"({"version":1,"uid":"u","containers":{"a":["GPU-a","GPU-b"],"b":["GPU-a"]},"units":{"aliyun.com/gpu-mem":"GiB"}})",
       {.cards = {{"a", {"GPU-a", "GPU-b"}}, {"b", {"GPU-a"}}}, .units = Units{}}},
      {R"({"version":1,"uid":"u","containers":{"a":["minor:1"]},"units":{"aliyun.com/gpu-mem":"MiB"}})",
       {.cards = {{"a", {MinorId(1)}}}, .units = Units{.gpushare = MemoryUnit::kMiB}}},
      {R"({"version":1,"uid":"u","containers":{"a":["GPU-a"]},"units":{"aliyun.com/gpu-mem":"GiB","volcano.sh/gpu-memory":"10MiB"}})",
       {.cards = {{"a", {"GPU-a"}}}, .units = Units{.volcano_mebibytes = 10}}},
      {R"({"version":1,"uid":"u","containers":{"a":["GPU-a"]},"exclusive":true})",
       {.cards = {{"a", {"GPU-a"}}}, .is_exclusive = true}}};
  for (const auto& [record, placement] : samples) {
    EXPECT_EQ(ReadPlacementRecord(record, "u"), placement) << record;
    EXPECT_EQ(WritePlacementRecord("u", placement), record);
  }
}

TEST(StoredPlacement, ANewerVersionIsBookedOnEveryCardAndSaysWhy) {
  const Pod pod = ReadPod(ParseJson(R"({
    "metadata": {"uid": "u", "annotations": {
      "gpuslice.io/placement": "{\"version\":2,\"uid\":\"u\",\"containers\":{\"a\":[\"GPU-a\"]}}"}},
    "spec": {"containers": [{"name": "a", "resources": {"limits": {"gpuslice.io/gpus": "1", "gpuslice.io/memory": "4Gi"}}}]}
  })")
                              .value());
  EXPECT_THAT(ChargeOf(pod, StoredNode(kFirstCards)),
              testing::ElementsAre(Load{.memory = GiB(4), .pods = 1}, Load{.memory = GiB(4), .pods = 1}));
  EXPECT_THAT(WhyBookedOnEveryCard(pod), testing::HasSubstr("newer gpuslice"));
}

}  // namespace
}  // namespace gpuslice

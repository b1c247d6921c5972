#include <gmock/gmock.h>

#include "api/admission.h"
#include "api/node.h"
#include "api/pod.h"
#include "api/records.h"
#include "model/builders.h"
#include "model/charge.h"

namespace gpuslice::spellings {
namespace {

using builders::Gibibytes;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Its containers are named c0, c1 and so on.
Pod Read(const std::vector<TextMap>& limits, const TextMap& annotations = {}) {
  JsonArray containers;
  for (const TextMap& entries : limits) {
    containers.push_back({{"name", "c" + std::to_string(containers.size())},
                          {"resources", JsonObject{{"limits", ToJson(entries)}}}});
  }
  return ReadPod(JsonObject{{"metadata", {{"uid", "u"}, {"annotations", ToJson(annotations)}}},
                            {"spec", {{"nodeName", "n"}, {"containers", containers}}}});
}

Pod ReadOne(const TextMap& limits, const TextMap& annotations = {}) {
  return Read(std::vector{limits}, annotations);
}

Node ServingAll() {
  Node node = builders::NodeOf("n", {16, 16, 16});
  node.spellings = ParseSpellings("aliyun,volcano,volcano-vgpu,hami").value();
  return node;
}

Load LoadOf(const TextMap& limits) { return WholePodLoad(ReadOne(limits), ServingAll(), GiB(16)); }

TEST(Hami, KeepsItsDefaultsAndPrecedence) {
  EXPECT_EQ(LoadOf({{"nvidia.com/gpu", "1"}}), (Load{GiB(16), 100, 1}));
  EXPECT_EQ(LoadOf({{"nvidia.com/gpu", "1"}, {"nvidia.com/gpumem", "0"}, {"nvidia.com/gpucores", "30"}}),
            (Load{GiB(16), 30, 1}));
  EXPECT_EQ(LoadOf({{"nvidia.com/gpumem", "3k"}, {"nvidia.com/gpumem-percentage", "50"}}),
            (Load{MiB(3000), 0, 1}));
  EXPECT_EQ(LoadOf({{"nvidia.com/gpumem-percentage", "33"}}), (Load{MiB(5406), 0, 1}));
  EXPECT_EQ(LoadOf({{"nvidia.com/gpumem-percentage", "100"}}), (Load{GiB(16), 100, 1}));
  EXPECT_FALSE(AsksForGpu(ReadOne({{"nvidia.com/priority", "1"}, {"nvidia.com/mig-1g.10gb", "1"}})));
}

TEST(VolcanoVgpu, KeepsItsDefaultsAndPrecedence) {
  EXPECT_EQ(LoadOf({{"volcano.sh/vgpu-number", "1"}, {"volcano.sh/vgpu-memory", "0"}}),
            (Load{GiB(16), 0, 1}));
  EXPECT_EQ(LoadOf({{"volcano.sh/vgpu-memory", "3000"}, {"volcano.sh/vgpu-memory-percentage", "50"}}),
            (Load{GiB(8), 0, 1}));
  EXPECT_EQ(ReadOne({{"volcano.sh/vgpu-memory", "3000"}}).request.flaw.Text(), "");
  EXPECT_FALSE(AsksForGpu(ReadOne({{"volcano.sh/vgpu-cores", "30"}})));
}

TEST(Spellings, AnOddOrHugeAmountIsAFlawAndBooksNoLessThanACard) {
  const auto expect = [](const TextMap& limits, const std::string& flaw) {
    EXPECT_THAT(ReadOne(limits).request.flaw.Text(), HasSubstr(flaw));
    EXPECT_GE(LoadOf(limits).memory, GiB(16)) << flaw;
  };
  expect({{"nvidia.com/gpu", "1"}, {"nvidia.com/gpumem", "4Gi"}}, R"(write "nvidia.com/gpumem: 4096")");
  expect({{"volcano.sh/vgpu-memory", "16Gi"}}, R"(write "volcano.sh/vgpu-memory: 16384")");
  expect({{"volcano.sh/gpu-memory", "9E"}}, "a plain count of MiB");
  expect({{"volcano.sh/gpu-memory", "junk"}}, "a plain count of MiB");
  expect({{"nvidia.com/gpu", "1"}, {"nvidia.com/gpumem-percentage", "4294967297"}}, "ask for 1 to 100");
  expect({{"volcano.sh/vgpu-number", "1"}, {"volcano.sh/vgpu-cores", "101"}}, "ask for 1 to 100");
  expect({{"nvidia.com/gpucores", "10"}}, R"(add the line "nvidia.com/gpu: 1")");
  expect({{"volcano.sh/gpu-memory", "1"}, {"volcano.sh/gpu-number", "2"}}, "keep one");
  expect({{"aliyun.com/gpu-mem", "1"}, {"nvidia.com/gpumem", "9000"}},
         "both the aliyun and the hami spelling");
  expect({{"nvidia.com/gpu", "1"}, {"gpuslice.io/memory", "1Gi"}}, "write gpuslice.io/gpus in its place");
}

TEST(Spellings, PodsThatOtherSystemsPlacedAreCountedOnTheirCards) {
  const auto charge = [](const std::vector<TextMap>& limits, const TextMap& annotations) {
    return Gibibytes(ChargeOf(Read(limits, annotations), ServingAll()));
  };
  const TextMap hami = {{"nvidia.com/gpu", "1"}, {"nvidia.com/gpumem", "2048"}};
  EXPECT_THAT(charge({hami, {}, hami}, {{"hami.io/vgpu-devices-allocated", "2,NVIDIA,1,0:;;0,NVIDIA,1,0:;"}}),
              ElementsAre(2, 0, 2));
  EXPECT_THAT(charge({hami, hami}, {{"hami.io/vgpu-devices-allocated", "2,NVIDIA,1,0:;"}}),
              ElementsAre(4, 4, 4));

  const TextMap share = {{"volcano.sh/gpu-memory", "1024"}};
  const TextMap whole = {{"volcano.sh/gpu-number", "1"}};
  EXPECT_THAT(charge({share, share}, {{"volcano.sh/gpu-index", "1"}}), ElementsAre(0, 2, 0));
  EXPECT_THAT(charge({whole, whole}, {{"volcano.sh/gpu-index", "2, 0"}}), ElementsAre(16, 0, 16));
  EXPECT_THAT(charge({share}, {{"volcano.sh/gpu-index", "x"}}), ElementsAre(1, 1, 1));

  const TextMap vgpu = {{"volcano.sh/vgpu-memory", "1024"}};
  TextMap booked = {{"volcano.sh/vgpu-ids-new", "1,NVIDIA,1024,0:"}, {"volcano.sh/vgpu-node", "n"}};
  EXPECT_THAT(charge({{}, vgpu}, booked), ElementsAre(0, 1, 0));
  booked["volcano.sh/vgpu-node"] = "other";
  EXPECT_FALSE(PlacedByVolcano(ReadOne(vgpu, booked)));
}

TEST(Spellings, AContainerForNvidiasOwnPluginBooksNothingUnlessTheNodeServesHami) {
  const Pod pod =
      Read({{{"nvidia.com/gpu", "1"}}, {{"aliyun.com/gpu-mem", "4"}}}, {{"ALIYUN_COM_GPU_MEM_IDX", "1"}});
  EXPECT_THAT(Gibibytes(ChargeOf(pod, builders::NodeOf("n", {16, 16}))), ElementsAre(0, 4));
  EXPECT_THAT(Gibibytes(ChargeOf(pod, ServingAll())), ElementsAre(20, 20, 20));
}

std::vector<std::string> ModelsFor(const TextMap& limits, const TextMap& annotations) {
  std::vector<std::string> allowed;
  for (const char* model : {"NVIDIA A10", "NVIDIA A100-SXM4-80GB", "Tesla T4"}) {
    if (Allow(ReadOne(limits, annotations).request.selectors,
              {.id = std::string("GPU-") + model[0], .model = model}))
      allowed.emplace_back(model);
  }
  return allowed;
}

TEST(Options, SelectorsMatchAsTheirOwnSystemsDo) {
  const TextMap hami = {{"nvidia.com/gpu", "1"}};
  EXPECT_THAT(ModelsFor(hami, {{"gpuslice.io/use-models", "a10;\r\n t4"}}),
              ElementsAre("NVIDIA A10", "Tesla T4"));
  EXPECT_THAT(
      ModelsFor(hami, {{"gpuslice.io/avoid-models", "A100 SXM4"}, {"gpuslice.io/avoid-cards", "gpu-t"}}),
      ElementsAre("NVIDIA A10"));
  EXPECT_THAT(
      ModelsFor(hami, {{"nvidia.com/use-gputype", "NVIDIA-Tesla T4"}, {"nvidia.com/use-gpuuuid", " "}}),
      ElementsAre("Tesla T4"));
  const TextMap both = {{"nvidia.com/use-gputype", "a10"}, {"nvidia.com/nouse-gputype", "a100"}};
  EXPECT_THAT(ModelsFor(hami, both), ElementsAre("NVIDIA A10"));
  EXPECT_THAT(ModelsFor({{"volcano.sh/vgpu-number", "1"}}, both),
              ElementsAre("NVIDIA A10", "NVIDIA A100-SXM4-80GB"));
  EXPECT_FALSE(
      Allow(ReadOne(hami, {{"gpuslice.io/avoid-models", "T4"}}).request.selectors, {.id = MinorId(0)}))
      << "gpushare's cards could be any model";
  EXPECT_THAT(ReadOne(hami, {{"gpuslice.io/use-cards", std::string(200, 'x')}}).request.flaw.Text(),
              HasSubstr("shorten it"));
}

TEST(Options, EachWayToAskForMigIsolatesThePod) {
  const TextMap limits = {{"gpuslice.io/gpus", "1"}};
  for (const TextMap& annotations : std::vector<TextMap>{{{"gpuslice.io/isolation", " MIG"}},
                                                         {{"nvidia.com/vgpu-mode", "mig"}},
                                                         {{"volcano.sh/vgpu-mode", "mig"}},
                                                         {{"gpuslice.io/mig-profile", "1g.10gb"}}}) {
    const Request request = ReadOne(limits, annotations).request;
    EXPECT_TRUE(IsIsolated(request) && request.flaw.empty() && request.warnings.empty())
        << annotations.begin()->first;
  }
  const Request named =
      Read({limits, limits}, {{"gpuslice.io/mig-profile", "c1 = 1G.10GB.me; c0=3g.40gb"}}).request;
  EXPECT_EQ(named.containers[0].mig_profile.view(), "3g.40gb");
  EXPECT_EQ(named.containers[1].mig_profile.view(), "1g.10gb+me");
}

TEST(Options, AMistakeAboutIsolationStopsThePod) {
  const TextMap limits = {{"gpuslice.io/gpus", "1"}};
  const auto flaw_of = [&](const char* key, const char* value) {
    return Read({limits, limits}, {{key, value}}).request.flaw.Text();
  };
  EXPECT_THAT(flaw_of("gpuslice.io/isolation", "true"), HasSubstr("write mig or none"));
  EXPECT_THAT(flaw_of("gpuslice.io/mig-profile", "large"), HasSubstr("such as 3g.40gb"));
  EXPECT_THAT(flaw_of("gpuslice.io/mig-profile", "c2=1g.10gb"), HasSubstr("no container of that name"));
  EXPECT_THAT(flaw_of("gpuslice.io/mig-profile", "c0=1g.10gb"),
              HasSubstr("container c1 asks for an ordinary card"));
  EXPECT_THAT(ReadOne({{"gpuslice.io/gpus", "2"}}, {{"gpuslice.io/isolation", "mig"}}).request.flaw.Text(),
              HasSubstr("only one MIG device"));
}

TEST(Options, IsolationIsRefusedWhereAnotherPluginWouldServeThePod) {
  const Json pod = ParseJson(R"({"metadata": {"annotations": {"gpuslice.io/isolation": "mig"}},
      "spec": {"containers": [{"name": "c", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]}})")
                       .value();
  EXPECT_THAT(Admit(pod, DefaultSpellings(), {}).refusal, HasSubstr("another plugin"));
  EXPECT_EQ(AdmitEverySpelling(pod, {}).refusal, "");
}

TEST(Options, AProfileCanBeNamedBesideAnotherDriversClaim) {
  const Json pod = ParseJson(R"({"metadata": {"annotations": {"gpuslice.io/mig-profile": "c=1g.10gb"}},
      "spec": {"resourceClaims": [{"name": "nic", "resourceClaimName": "nic"}],
               "containers": [{"name": "c", "resources": {"limits": {"gpuslice.io/gpus": "1"}}}]}})")
                       .value();
  EXPECT_EQ(ReadPod(pod).request.flaw.Text(), "");
}

TEST(Options, LinksInOurWordsAndHamis) {
  const Request request =
      ReadOne({{"nvidia.com/gpu", "2"}}, {{"gpuslice.io/links", "Required"},
                                          {"nvidia.com/numa-bind", "true"},
                                          {"hami.io/gpu-scheduler-policy", "topology-aware"}})
          .request;
  EXPECT_TRUE(request.needs_nvlink && request.needs_one_numa_node);
  EXPECT_THAT(request.warnings, IsEmpty());
}

TEST(Options, OursWinAndWhatHasNoEffectIsNamed) {
  const Request request = ReadOne({{"nvidia.com/gpu", "1"}}, {{"gpuslice.io/card-policy", "Pack"},
                                                              {"hami.io/gpu-scheduler-policy", "numa,spread"},
                                                              {"hami.io/node-scheduler-policy", "spread"},
                                                              {"volcano.sh/vgpu-mode", "mps"},
                                                              {"gpuslice.io/use-model", "T4\x1b"}})
                              .request;
  EXPECT_EQ(request.among_cards, Preference::kPack);
  EXPECT_EQ(request.among_nodes, Preference::kSpread);
  EXPECT_THAT(request.warnings,
              ElementsAre(HasSubstr("policy: numa is not"), HasSubstr("policy: spread has no effect"),
                          HasSubstr("vgpu-mode: mps is not"), HasSubstr("use-model: T4  is not")));
  EXPECT_THAT(
      ReadOne({{"nvidia.com/gpu", "1"}}, {{"nvidia.com/vgpu-mode", "hami-core"}, {kRetryAnnotation, "1"}})
          .request.warnings,
      IsEmpty());
}

// Clusters hold records in these exact forms, so every later release must read them.
TEST(Records, Version1WithItsOptionalFields) {
  const std::string cards =
      R"({"version":1,"cards":[],"units":{"aliyun.com/gpu-mem":"GiB","volcano.sh/gpu-memory":"10MiB"},)"
      R"("spellings":["gpuslice","volcano"],"statusOnly":["volcano.sh/gpu-memory"]})";
  const Node node{.units = {.volcano_mebibytes = 10},
                  .spellings = {Spelling::kGpuslice, Spelling::kVolcano},
                  .status_only = {"volcano.sh/gpu-memory"}};
  Node read;
  ReadCardsRecord(cards, read);
  EXPECT_EQ(read, node);
  EXPECT_EQ(WriteCardsRecord(node), cards);
}

TEST(ReadNode, HamisCordonClosesACard) {
  const TextMap annotations = {{kCardsAnnotation, WriteCardsRecord(ServingAll())},
                               {"hami.io/device-cordon", "1,gone"}};
  const Node node = ReadNode(JsonObject{{"metadata", JsonObject{{"annotations", ToJson(annotations)}}}});
  EXPECT_THAT(node.cards, ElementsAre(testing::Truly(TakesPods), testing::Not(testing::Truly(TakesPods)),
                                      testing::Truly(TakesPods)));
}

}  // namespace
}  // namespace gpuslice::spellings

// No part of a GPU request is changed or ignored in silence.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "api/pod.h"
#include "api/resources.h"
#include "webhook/mutation/mutation.h"

namespace gpuslice::webhook::requests {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kEverySpelling = "aliyun,volcano,volcano-vgpu,hami";

Json PodOf(const TextMap& limits, const TextMap& annotations = {}, const TextMap& labels = {}) {
  const JsonObject container = {
      {"name", "main"}, {"resources", JsonObject{{"limits", ToJson(limits)}, {"requests", ToJson(limits)}}}};
  return JsonObject{
      {"metadata",
       JsonObject{{"namespace", "team"}, {"annotations", ToJson(annotations)}, {"labels", ToJson(labels)}}},
      {"spec", JsonObject{{"schedulerName", "default-scheduler"}, {"containers", JsonArray{container}}}}};
}

Rules RulesFor(const char* spellings = kEverySpelling) {
  return {.spellings = ParseSpellings(spellings).value(),
          .scheduler = "gpuslice",
          .routed_from = {"default-scheduler", "hami-scheduler"}};
}

struct Prepared {
  explicit Prepared(Json written, const char* spellings = kEverySpelling)
      : outcome(PrepareGpuPod(written, RulesFor(spellings), {"aliyun.com/gpu-mem"})),
        pod(std::move(written)) {
    for (const Json& step : outcome.patch) pod.set_at_pointer(TextOf(At(step, "path")), At(step, "value"));
  }

  Outcome outcome;
  Json pod;
};

TEST(Requests, AShareThatCannotHoldAContextDrawsAWarning) {
  CardKinds cards;
  const auto put = [&](const char* model, int context) {
    cards.Put({.name = model,
               .cards = {{.model = model, .size = GiB(16), .context = MiB(context)}},
               .has_agent = true});
  };
  const auto warnings = [&](const TextMap& limits, const TextMap& annotations = {}) {
    return PrepareGpuPod(PodOf(limits, annotations), RulesFor(), {}, {}, cards).warnings;
  };
  const TextMap small = {{"gpuslice.io/memory", "512Mi"}};
  put("T4", 192);
  EXPECT_THAT(warnings(small), IsEmpty());
  EXPECT_THAT(warnings({{"nvidia.com/gpumem-percentage", "1"}}),
              ElementsAre(testing::EndsWith("192 MiB; ask for more")));
  put("H200", 640);
  EXPECT_THAT(
      warnings(small),
      ElementsAre(HasSubstr("start CUDA on H200, where a process's context is charged up to 640 MiB")));
  EXPECT_THAT(warnings(small, {{"gpuslice.io/avoid-models", "H200"}}), IsEmpty());
  cards.Remove("H200");
  EXPECT_THAT(warnings(small), IsEmpty());
}

TEST(Requests, TheLimiterIsAddedToAnInjectorsPreloadsOnce) {
  const auto with = [](const char* env, const std::vector<std::string>& paths) {
    Json pod = PodOf({{"gpuslice.io/memory", "4Gi"}});
    JsonArray mounts;
    for (const std::string& path : paths) mounts.push_back({{"name", "a"}, {"mountPath", path}});
    pod.set_at_pointer("/spec/containers/0/env", ParseJson(env).value());
    pod.set_at_pointer("/spec/containers/0/volumeMounts", mounts);
    return pod;
  };
  const auto env_of = [](const Json& pod) {
    return ToText(Prepared(Prepared(pod).pod).pod.at_pointer("/spec/containers/0/env"));
  };
  const char* literal = R"([{"name":"LD_PRELOAD","value":"/apm.so"}])";
  EXPECT_EQ(env_of(with(literal, {"/data"})), literal);
  EXPECT_EQ(env_of(with(literal, {"/etc/ld.so.preload", "/usr"})),
            R"([{"name":"LD_PRELOAD","value":"/.gpuslice/libgpuslice-limit.so:/apm.so"}])");
  EXPECT_THAT(
      env_of(with(R"([{"name":"LD_PRELOAD","valueFrom":{}}])", {"/etc/"})),
      testing::EndsWith(
          R"x({}},{"name":"LD_PRELOAD","value":"/usr/local/gpuslice/libgpuslice-limit.so:$(LD_PRELOAD)"}])x"));
  EXPECT_THAT(Prepared(with("[]", {"/usr", "/.gpuslice/x"})).outcome.refusal,
              HasSubstr("mount them elsewhere"));
}

TEST(Requests, ACountOfZeroMeansNoCard) {
  const std::vector<std::pair<TextMap, std::string>> cases = {
      {{{"gpuslice.io/gpus", "0"}}, ""},
      {{{"nvidia.com/gpu", "0"}}, ""},
      {{{"nvidia.com/gpu", "0"}, {"nvidia.com/gpumem", "0"}}, ""},
      {{{"aliyun.com/gpu-mem", "0"}}, "aliyun.com/gpu-mem: 0 and no card count"},
      {{{"nvidia.com/gpumem", "0"}}, "nvidia.com/gpumem: 0 and no card count"},
      {{{"gpuslice.io/gpus", "0"}, {"gpuslice.io/memory", "4Gi"}}, "gpuslice.io/memory is dropped"},
      {{{"gpuslice.io/gpus", "0"}, {"gpuslice.io/compute", "30"}}, "gpuslice.io/compute is dropped"},
      {{{"gpuslice.io/gpus", "0"}, {"aliyun.com/gpu-mem", "4"}}, "aliyun.com/gpu-mem is dropped"},
      {{{"gpuslice.io/gpus", "0"}, {"nvidia.com/gpumem", "3000"}}, "nvidia.com/gpumem is dropped"},
      {{{"nvidia.com/gpu", "0"}, {"nvidia.com/gpumem", "3000"}}, "nvidia.com/gpumem is dropped"},
      {{{"nvidia.com/gpu", "0"}, {"nvidia.com/gpucores", "30"}, {"nvidia.com/priority", "1"}},
       "nvidia.com/gpucores and nvidia.com/priority is dropped"},
      {{{"nvidia.com/gpu", "0"}, {"gpuslice.io/compute", "30"}}, "gpuslice.io/compute is dropped"},
      {{{"volcano.sh/vgpu-number", "0"}, {"volcano.sh/vgpu-memory", "3000"}}, "vgpu-memory is dropped"},
      {{{"volcano.sh/gpu-number", "0"}, {"volcano.sh/gpu-memory", "3000"}}, "gpu-memory is dropped"},
  };
  for (const auto& [limits, warning] : cases) {
    SCOPED_TRACE(ToText(ToJson(limits)));
    Json written = PodOf(limits);
    written.set_at_pointer("/spec/schedulerName", "hami-scheduler");
    const Prepared prepared(written);
    EXPECT_EQ(At(prepared.pod, "spec"), ParseJson(R"({"schedulerName": "default-scheduler", "containers": [
        {"name": "main", "resources": {"limits": {}, "requests": {}},
         "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]}]})")
                                            .value());
    EXPECT_THAT(prepared.outcome.warnings,
                testing::Conditional(warning.empty(), IsEmpty(), ElementsAre(HasSubstr(warning))));
    EXPECT_TRUE(Prepared(prepared.pod).outcome.patch.empty());
  }
}

TEST(Requests, WithoutTheWebhookAnAmountBesideACountOfZeroIsAFlaw) {
  EXPECT_EQ(
      ReadPod(PodOf({{"volcano.sh/vgpu-number", "0"}, {"volcano.sh/vgpu-memory", "3000"}}))
          .request.flaw.Text(),
      "container main sets volcano.sh/vgpu-number: 0, which means no GPU; remove volcano.sh/vgpu-memory, "
      "or set volcano.sh/vgpu-number to 1");
}

TEST(Requests, ZeroOfNvidiasCardsLeavesAShareInAnotherSpellingAndOtherSystemsPodsAlone) {
  const Prepared share(PodOf({{"nvidia.com/gpu", "0"}, {"gpuslice.io/memory", "4Gi"}}), "aliyun");
  EXPECT_EQ(ReadPod(share.pod).request.containers.at(0).memory.value, GiB(4).count());
  EXPECT_THAT(share.outcome.warnings, ElementsAre(HasSubstr("nvidia.com/gpu: 0, which does not void")));
  EXPECT_THAT(Prepared(PodOf({{"nvidia.com/gpu", "0"}}), "aliyun").outcome.patch, IsEmpty());
}

TEST(Requests, AMisspeltResourceOfOursIsRefusedWithTheNameThatWasMeant) {
  const TextMap meant_by = {
      {"gpuslice.io/mem", "memory"},
      {"gpuslice.io/Memory", "memory"},
      {"gpuslice.io/gpu-memory", "memory"},
      {"gpuslice.io/memroy", "memory"},
      {"gpuslice.io/mmory", "memory"},
      {"gpuslice.io/vram", "memory"},
      {"gpuslice.io/gpu", "gpus"},
      {"gpuslice.io/cards", "gpus"},
      {"gpuslice.io/gpucores", "compute"},
      {"GPUSlice.io/gpus", "gpus"},
      {"gpuslice.com/memory", "memory"},
      {"gpu-slice.io/compute", "compute"},
      {"gpusilce.io/mem", "memory"},
      {"gpuslice/memory", "memory"},
      {"gpuslice.io/size", "memory, gpuslice.io/gpus or gpuslice.io/compute"},
  };
  for (const auto& [typed, meant] : meant_by) {
    const std::string refusal =
        fmt::format("container main asks for {}, which does not exist; write gpuslice.io/{}", typed, meant);
    EXPECT_EQ(Prepared(PodOf({{typed, "1"}})).outcome.refusal, refusal);
    EXPECT_EQ(Prepared(PodOf({{typed, "1"}, {"aliyun.com/gpu-mem", "1"}})).outcome.refusal, refusal);
  }
}

TEST(Requests, APartThatHasNoEffectDrawsOneWarning) {
  const TextMap share = {{"gpuslice.io/memory", "4Gi"}};
  const std::vector<std::pair<Json, std::string>> cases = {
      {PodOf({{"nvidia.com/priority", "1"}}), "alone gives no GPU"},
      {PodOf({{"volcano.sh/vgpu-cores", "30"}}), "alone gives no GPU"},
      {PodOf({{"aliyun.com/gpu-count", "1"}}), "alone gives no GPU"},
      {PodOf({{"aliyun.com/gpu-mem", "4"}, {"aliyun.com/gpu-count", "2"}}), "does not change how many cards"},
      {PodOf({{"aliyun.com/gpu-mem", "4"}, {"gpuslice.io/gpus", "2"}}), "so it gets 1 card"},
      {PodOf({{"aliyun.com/gpu-mem", "4"}, {"volcano.sh/vgpu-cores", "30"}}), "no effect beside the aliyun"},
      {PodOf({{"nvidia.com/gpu", "1"}, {"nvidia.com/gpumem", "0"}}), "gets all of a card's memory"},
      {PodOf({{"nvidia.com/gpu", "1"}, {"gpuslice.io/compute", "30"}}), "book 100% of the compute"},
      {PodOf({{"nvidia.com/gpumem", "9"}, {"nvidia.com/gpumem-percentage", "5"}}),
       "nvidia.com/gpumem overrides"},
      {PodOf({{"volcano.sh/vgpu-memory", "9"}, {"volcano.sh/vgpu-memory-percentage", "5"}}),
       "percentage overrides"},
      {PodOf({{"nvidia.com/gpu", "1"}, {"nvidia.com/cores", "30"}}), "nearest name is nvidia.com/gpucores"},
      {PodOf({{"aliyun.com/gpu-memory", "4"}}), "nearest name is aliyun.com/gpu-mem"},
      {PodOf({{"volcano.sh/vgpu-mem", "4"}}), "nearest name is volcano.sh/vgpu-memory"},
      {PodOf({{"aliyun.com/gpu-mem", "4"}, {"aliyun.com/gpu-core.percentage", "30"}}), "does not know"},
      {PodOf({}, {{"gpu-memory", "2000"}}), "gpu-memory: 2000 is not supported"},
      {PodOf(share, {{"gpu-fraction", "0.5"}}), "use gpuslice.io/memory in resources.limits"},
      {PodOf({}, {{"gpuslice.io/use-models", "T4"}}), "no container asks gpuslice for a GPU"},
      {PodOf({}, {{"gpuslice.io/memory", "4Gi"}}), "use it in a container's resources.limits"},
      {PodOf(share, {{"gpuslice.com/use-model", "T4"}}), "use the annotation gpuslice.io/use-models"},
      {PodOf(share, {{"nvidia.com/use-gpu-type", "T4"}}), "use the annotation nvidia.com/use-gputype"},
      {PodOf(share, {}, {{"gpuslice.io/memory-limit", "off"}}), "use an annotation of that name"},
      {PodOf(share, {}, {{"gpuslice.io/colour", "red"}}), "the label gpuslice.io/colour: red is not"},
      {PodOf(share, {}, {{"hami.io/webhook", "ignore"}}), "webhook.excludeNamespaces"},
      {PodOf({{"volcano.sh/vgpu-number", "1"}},
             {{"nvidia.com/use-gputype", "a"}, {"nvidia.com/nouse-gputype", "b"}}),
       "nouse-gputype has no effect"},
  };
  for (const auto& [pod, warning] : cases)
    EXPECT_THAT(Prepared(pod).outcome.warnings, ElementsAre(HasSubstr(warning))) << pod;
  EXPECT_THAT(Prepared(PodOf({{"nvidia.com/gpumem", "3000"}}), "aliyun").outcome.warnings,
              ElementsAre(HasSubstr("add hami to the chart's spellings")));
}

TEST(Requests, CardsAreHiddenFromAContainerWhoseResourcesGiveItNone) {
  EXPECT_THAT(ToText(HideCards(PodOf({{"nvidia.com/priority", "1"}}), RulesFor()).patch), HasSubstr("void"));
}

TEST(Requests, ASoundPodDrawsNoWarning) {
  for (const Json& pod : {
           PodOf({{"gpuslice.io/gpus", "2"}, {"gpuslice.io/memory", "4Gi"}, {"nvidia.com/hostdev", "1"}},
                 {{"gpuslice.io/use-models", "T4"}}, {{"nvidia.com/gpu", "true"}}),
           PodOf({{"volcano.sh/vgpu-number", "1"}, {"volcano.sh/vgpu-cores", "0"}},
                 {{"volcano.sh/vgpu-node", "n"}}),
           PodOf({{"nvidia.com/gpumem", "9"}, {"nvidia.com/gpucores", "9"}, {"nvidia.com/priority", "1"}}),
           PodOf({{"nvidia.com/mig-1g.5gb", "1"}, {"nvidia.com/gpu.shared", "1"}, {"amd.com/gpu", "1"}}),
           PodOf({{"gpuslice.example.com/memory", "1"}}, {}, {{"hami.io/webhook", "ignore"}}),
       }) {
    const Prepared prepared(pod);
    EXPECT_THAT(prepared.outcome.warnings, IsEmpty()) << pod;
    EXPECT_EQ(prepared.outcome.refusal, "") << pod;
  }
}

TEST(Requests, InASkippedNamespaceOnlyAPodThatWouldGetNoCardIsRefused) {
  Rules rules = RulesFor("aliyun");
  const auto refusal = [&](const TextMap& limits, const std::set<std::string>& status_only = {}) {
    const Outcome outcome = CheckSkippedPod(PodOf(limits), rules, status_only);
    EXPECT_THAT(outcome.patch, IsEmpty());
    return outcome.refusal;
  };
  EXPECT_THAT(refusal({{"gpuslice.io/memory", "2Gi"}}),
              HasSubstr("namespace team, where container main would"));
  EXPECT_THAT(refusal({{"gpuslice.io/memory", "2Gi"}, {"gpuslice.io/gpus", "0"}}), HasSubstr("means no GPU"));
  EXPECT_THAT(refusal({{"aliyun.com/gpu-mem", "256"}}, {"aliyun.com/gpu-mem"}),
              HasSubstr("gpuslice.io/gpus: 1"));
  EXPECT_EQ(refusal({{"aliyun.com/gpu-mem", "256"}}), "");
  EXPECT_EQ(refusal({{"gpuslice.io/gpus", "1"}}), "");
  rules.runtime_class = "nvidia";
  EXPECT_THAT(refusal({{"gpuslice.io/gpus", "1"}}), HasSubstr("add runtimeClassName: nvidia"));
  EXPECT_EQ(refusal({{"nvidia.com/gpu", "1"}}), "");
}

}  // namespace
}  // namespace gpuslice::webhook::requests

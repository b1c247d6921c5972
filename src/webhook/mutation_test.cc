#include "webhook/mutation/mutation.h"

#include <gmock/gmock.h>

#include "webhook/certificate.h"

namespace gpuslice::webhook {
namespace {

using namespace std::chrono_literals;

Json PodJson(const std::string& limits, const std::string& metadata = "{}") {
  return ParseJson(R"({"metadata": )" + metadata + R"(, "spec": {"schedulerName": "default-scheduler",
      "initContainers": [{"name": "proxy"}], "containers": [{"name": "main", "resources": {"limits": {)" +
                   limits + R"(}}, "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}]}})")
      .value();
}

Json Patched(Json pod, const Outcome& outcome) {
  for (const Json& step : outcome.patch) pod.set_at_pointer(TextOf(At(step, "path")), At(step, "value"));
  return pod;
}

Rules Routing() {
  return {.scheduler = "gpuslice", .routed_from = {"default-scheduler"}, .runtime_class = "nvidia"};
}

TEST(Webhook, ASecondCallChangesNothing) {
  Json pod = PodJson(R"("gpuslice.io/memory": "4Gi")");
  pod = Patched(pod, PrepareGpuPod(pod, Routing(), {}));
  pod = Patched(pod, HideCards(pod, Routing()));
  EXPECT_EQ(pod.at_pointer("/spec/containers/0/resources/limits/gpuslice.io~1gpus"), "1");
  EXPECT_EQ(pod.at_pointer("/spec/initContainers/0/env/0/value"), "void");
  EXPECT_TRUE(PrepareGpuPod(pod, Routing(), {}).patch.empty());
  EXPECT_TRUE(HideCards(pod, Routing()).patch.empty());
}

TEST(Webhook, LeavesAloneWhatIsNotOurs) {
  for (const Json& pod : {PodJson(R"("nvidia.com/gpu": "1")"), PodJson(R"("volcano.sh/gpu-memory": "16Gi")"),
                          PodJson(R"("nvidia.com/mig-1g.5gb": "1")"),
                          PodJson(R"("aliyun.com/gpu-mem": "4")",
                                  R"({"annotations": {"kubernetes.io/config.mirror": "x"}})")}) {
    const Outcome outcome = PrepareGpuPod(pod, Routing(), {});
    EXPECT_TRUE(outcome.patch.empty() && outcome.refusal.empty()) << pod;
    EXPECT_TRUE(HideCards(pod, Routing()).patch.empty()) << pod;
  }
  EXPECT_THAT(
      PrepareGpuPod(PodJson(R"("nvidia.com/gpu": "1", "gpuslice.io/memory": "4Gi")"), Routing(), {}).refusal,
      testing::HasSubstr("write gpuslice.io/gpus in its place"));
}

TEST(Webhook, HamisDefaultsFillOnlyWhatAShareLeavesOut) {
  const std::vector<std::tuple<std::string, std::string, std::string, bool>> cases = {
      {R"("nvidia.com/gpu": "1")", "4096", "30", true},
      {R"("nvidia.com/gpucores": "10")", "4096", "10", true},
      {R"("nvidia.com/gpumem": "1000")", "1000", "30", false},
      {R"("nvidia.com/gpumem": "1000", "nvidia.com/gpucores": "0")", "1000", "0", false},
      {R"("nvidia.com/gpumem-percentage": "50")", "", "30", false},
      {R"("nvidia.com/gpumem-percentage": "100")", "", "", false},
      {R"("nvidia.com/gpu": "0", "nvidia.com/gpucores": "10")", "", "", false},
      {R"("gpuslice.io/gpus": "1")", "", "", false},
      {R"("nvidia.com/gpu": "0", "gpuslice.io/memory": "4Gi")", "", "", false},
  };
  const Rules rules{.spellings = {Spelling::kGpuslice, Spelling::kHami},
                    .hami_defaults = {.mebibytes = 4096, .cores = 30}};
  for (const auto& [written, memory, cores, warns] : cases) {
    SCOPED_TRACE(written);
    const Outcome outcome = PrepareGpuPod(PodJson(written), rules, {});
    ASSERT_EQ(outcome.refusal, "");
    const Json pod = Patched(PodJson(written), outcome);
    const Json& limits = pod.at_pointer("/spec/containers/0/resources/limits");
    EXPECT_EQ(TextAt(limits, "nvidia.com/gpumem"), memory);
    EXPECT_EQ(TextAt(limits, "nvidia.com/gpucores"), cores);
    EXPECT_EQ(std::ranges::any_of(outcome.warnings,
                                  [](const std::string& text) { return text.contains("cluster's default"); }),
              warns);
    EXPECT_TRUE(PrepareGpuPod(pod, rules, {}).patch.empty());
  }
}

TEST(Certificate, ServesOnlyItsHostWithItsKeyAndForItsLifetime) {
  for (const char* host : {"hook.space.svc", "127.0.0.1", "::1"}) {
    const KeyPair pair = MakeSelfSigned(host, 9h).value();
    EXPECT_TRUE(WillServe(pair, host, 3h));
    EXPECT_FALSE(WillServe(pair, host, 10h));
    EXPECT_FALSE(WillServe(pair, "other.space.svc", 3h));
    EXPECT_FALSE(
        WillServe({.certificate = pair.certificate, .key = MakeSelfSigned(host, 9h).value().key}, host, 3h));
  }
  EXPECT_FALSE(WillServe({}, "host", 0s));
}

TEST(Webhook, ANamespacesDefaultGoesToContainersThatNameNoAmount) {
  const Rules rules{.spellings = {Spelling::kGpuslice, Spelling::kHami},
                    .hami_defaults = {.mebibytes = 1000}};
  const auto memory_of = [&](const std::string& written, const std::string& typed) {
    const Outcome outcome = PrepareGpuPod(PodJson(written), rules, {}, {.default_memory = typed});
    if (!outcome.refusal.empty()) return outcome.refusal;
    const Json limits = Patched(PodJson(written), outcome).at_pointer("/spec/containers/0/resources/limits");
    return TextAt(limits, "gpuslice.io/memory") + TextAt(limits, "nvidia.com/gpumem");
  };
  for (const char* typed : {"4Gi", "4GiB", " 4 gi ", "4096Mi"})
    EXPECT_EQ(memory_of(R"("gpuslice.io/gpus": "2")", typed), "4Gi");
  EXPECT_EQ(memory_of(R"("gpuslice.io/compute": "20")", "1500Mi"), "1500Mi");
  EXPECT_EQ(memory_of(R"("nvidia.com/gpu": "1")", "4Gi"), "4096");
  EXPECT_EQ(memory_of(R"("nvidia.com/gpumem-percentage": "100")", "4Gi"), "");
  EXPECT_EQ(memory_of(R"("gpuslice.io/memory": "8Gi")", "wrong"), "8Gi");
  EXPECT_THAT(memory_of(R"("gpuslice.io/gpus": "1")", "4"),
              testing::HasSubstr(R"(default-memory is "4", which is no share)"));
}

}  // namespace
}  // namespace gpuslice::webhook

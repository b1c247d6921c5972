#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>

#include "api/manifests/pod_templates.h"

namespace gpuslice::manifests {
namespace {

using testing::HasSubstr;

// GPU stands for a pod's spec that asks for one, and CPU for one that does not. For each object it gives the
// templates as PART=COPIES, and whatever is said of it.
std::string Read(std::string text) {
  for (const auto& [word, limit] : {std::pair("GPU", "nvidia.com/gpu"), std::pair("CPU", "cpu")}) {
    for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word)) {
      text.replace(at, 3,
                   fmt::format("{{containers: [{{name: c, resources: {{limits: {{{}: 1}}}}}}]}}", limit));
    }
  }
  EXPECT_TRUE(AreManifests(text)) << text;
  std::string said;
  EXPECT_TRUE(ForEachObject("f", text, /*has_types=*/true, [&](const Object& object) -> Result<> {
    const Result<Pods> pods = object.mistake ? Result<Pods>(std::unexpect, *object.mistake) : PodsOf(object);
    said += ErrorText(pods);
    for (const PodTemplate& made : pods.value_or({}).templates)
      said += fmt::format("{}={} {}", made.part, made.copies, made.flaw.value_or({}).Text());
    if (const auto where = pods.value_or({}).passed_over) said += "passed over " + *where;
    for (const std::string& note : object.notes) said += note;
    for (const std::string& note : pods.value_or({}).notes) said += note;
    said += "|";
    return {};
  }));
  return said;
}

std::string ReadSpec(std::string_view api_version, std::string_view kind, std::string_view spec) {
  return Read(fmt::format("apiVersion: {}\nkind: {}\nspec: {{{}}}", api_version, kind, spec));
}

TEST(Manifests, EachControllersPodsAreCounted) {
  const std::vector<std::array<const char*, 4>> rows = {
      {"apps/v1", "Deployment", "replicas: 3, template: {spec: CPU}", "=3 |"},
      {"batch/v1", "CronJob", "jobTemplate: {spec: {parallelism: 5, completions: 2, template: {spec: GPU}}}",
       "=2 |"},
      {"batch.volcano.sh/v1alpha1", "Job",
       "minAvailable: 1, tasks: [{name: ps, replicas: 1, template: {spec: CPU}}, {name: w, replicas: 2, "
       "template: {spec: GPU}}]",
       "ps=1 w=2 |"},
      {"kubeflow.org/v1", "PyTorchJob",
       "elasticPolicy: {minReplicas: 9}, pytorchReplicaSpecs: {Master: {template: {spec: GPU}}, Worker: "
       "{replicas: 3, template: {spec: GPU}}}",
       "Master=1 Worker=3 |"},
      {"trainer.kubeflow.org/v1alpha1", "TrainJob",
       "trainer: {numNodes: 4, resourcesPerNode: {limits: {nvidia.com/gpu: 1}}}", "=4 |"},
      {"ray.io/v1", "RayJob",
       "rayClusterSpec: {headGroupSpec: {template: {spec: CPU}}, workerGroupSpecs: [{groupName: g, replicas: "
       "1, minReplicas: 2, maxReplicas: 9, numOfHosts: 2, template: {spec: GPU}}]}",
       "headGroupSpec=1 g=4 |"},
      {"jobset.x-k8s.io/v1alpha2", "JobSet",
       "replicatedJobs: [{name: a, replicas: 2, template: {spec: {parallelism: 3, template: {spec: GPU}}}}]",
       "=6 |"},
      {"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet",
       "replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: {spec: CPU}, workerTemplate: {spec: "
       "GPU}}",
       "leaderTemplate=2 workerTemplate=6 |"},
      {"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet",
       "replicas: 2, leaderWorkerTemplate: {size: 4, workerTemplate: {spec: GPU}}", "=8 |"},
      {"argoproj.io/v1alpha1", "Rollout",
       "replicas: 5, strategy: {canary: {steps: [{setCanaryScale: {replicas: x}}]}}, template: {spec: GPU}",
       "=5 |"},
      {"serving.knative.dev/v1", "Service",
       "template: {metadata: {annotations: {autoscaling.knative.dev/min-scale: '3'}}, spec: GPU}", "=3 |"},
      {"serving.kserve.io/v1beta1", "InferenceService",
       "predictor: {minReplicas: 2, model: {resources: {limits: {nvidia.com/gpu: 1}}}}", "=2 |"},
      {"apps.kruise.io/v1alpha1", "CloneSet", "replicas: 2, template: {spec: GPU}", "=2 |"},
  };
  for (const auto& [api_version, kind, spec, pods] : rows)
    EXPECT_EQ(ReadSpec(api_version, kind, spec), pods) << kind;
}

TEST(Manifests, WhatAsksForAGpuIsNeverPassedOverInSilence) {
  const std::vector<std::array<const char*, 4>> rows = {
      {"apps/v1", "DaemonSet", "template: {spec: GPU}", "spec.template.spec.containers[0].resources.limits"},
      {"serving.kserve.io/v1alpha1", "ServingRuntime",
       "containers: [{resources: {limits: {amd.com/gpu: 1}}}]", "spec.containers[0]"},
      {"sparkoperator.k8s.io/v1beta2", "SparkApplication",
       "executor: {gpu: {name: nvidia.com/gpu, quantity: 1}}", "spec.executor.gpu.name"},
      {"argoproj.io/v1alpha1", "Workflow",
       "templates: [{container: {resources: {limits: {gpuslice.io/memory: 1Gi}}}}]",
       "spec.templates[0].container"},
      {"example.com/v1", "Model", "gpuCount: 2", "spec.gpuCount"},
      {"example.com/v1", "Release", "values: 'limits: {nvidia.com/gpu: 1}'", "spec.values"},
      {"serving.kserve.io/v1beta1", "InferenceService",
       "predictor: {model: {resources: {limits: {nvidia.com/gpu: 1}}}, workerSpec: GPU}",
       "spec.predictor.workerSpec"},
  };
  for (const auto& [api_version, kind, spec, where] : rows)
    EXPECT_THAT(ReadSpec(api_version, kind, spec), HasSubstr(std::string("passed over ") + where));
  EXPECT_EQ(ReadSpec("v1", "ResourceQuota", "hard: {requests.nvidia.com/gpu: 1}"), "|");
  EXPECT_EQ(ReadSpec("v1", "Service", "selector: {gpu: '1'}"), "|");
}

TEST(Manifests, AMemberOrAmountThatWouldBeDroppedIsAFlaw) {
  const std::vector<std::pair<const char*, const char*>> rows = {
      {"resource: {limits: {nvidia.com/gpu: 1}}",
       "has resource, which Kubernetes does not know; write resources"},
      {"resources: {limit: {nvidia.com/gpu: 1}}", "write limits"},
      {"resources: {nvidia.com/gpu: 1}", "a GPU amount at resources.nvidia.com/gpu"},
      {"resources: null, limits: {nvidia.com/gpu: 1}", "a GPU amount at limits.nvidia.com/gpu"},
      {"resources: {limits: [{nvidia.com/gpu: 1}]}", "a GPU amount at resources.limits.nvidia.com/gpu"},
      {"resources: {limits: 'nvidia.com/gpu:1'}", "a GPU amount at resources.limits,"},
      {"resources: {limits: {gpuslice.io/memory: 6GB}}", "6GB, which is not a quantity; write 6Gi"},
      {"resources: {limits: {gpuslice.io/memory: 512 mi}}", "write 512Mi"},
      {"resources: {limits: {nvidia.com/gpumem: 6GB}}", "write a whole number with no unit"},
      {"resources: {limits: {memory: 1 GB}}", "write 1Gi"},
      {"resources: {limits: {nvidia.com/gpu: 0.5}}", "0.5, which is not a whole number"},
      {"resources: {requests: {nvidia.com/gpu: 1}}", "but not in its limits"},
      {"resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}}", "but 2 in its limits"},
  };
  for (const auto& [members, flaw] : rows) {
    EXPECT_THAT(ReadSpec("v1", "Pod", fmt::format("containers: [{{name: c, {}}}]", members)),
                HasSubstr(flaw));
  }
  EXPECT_THAT(ReadSpec("apps/v1", "Deployment", "Replicas: 3, template: {spec: GPU}"),
              HasSubstr("write replicas"));
  EXPECT_THAT(ReadSpec("v1", "Pod", "nodeselector: {a: b}, containers: [{}]"),
              HasSubstr("write nodeSelector"));
  EXPECT_EQ(
      ReadSpec("v1", "Pod",
               "nodeSelector: {nvidia.com/gpu.present: 'true'}, containers: [{resources: "
               "{requests: {gpuslice.io/memory: 1.5Gi}, limits: {gpuslice.io/memory: 1536Mi, cpu: 0.5}}}]"),
      "=1 |");
}

TEST(Manifests, OneBadObjectDoesNotHideTheOthers) {
  const std::string pod = "kind: Pod\nspec: GPU\n";
  EXPECT_THAT(
      Read("a: }\n---\n" + pod + pod + "---\nkind: Job\n---\nspec: 1\n---\n" + pod),
      testing::MatchesRegex("f, line 1: .*mend the YAML there.f, line 5: kind is given a second time.*---.*"
                            "it has no containers.*has an object with no kind, from line 9.*=1 ."));
}

TEST(Manifests, EveryWayToWriteThemIsKnown) {
  for (const char* text :
       {"---\n{kind: Pod, spec: GPU}", "# A pod\n--- {kind: Pod, spec: GPU}", "\"kind\": Pod\nspec: GPU",
        "- kind: Pod\n  spec: GPU", "[\n{kind: Pod, spec: GPU}]",
        "kind: List\nitems: [{kind: PodList, items: [{spec: GPU}]}]"}) {
    EXPECT_EQ(Read(text), "=1 |");
  }
  EXPECT_FALSE(AreManifests("[June]\n---\nname,kind\nkind of large,1"));
}

}  // namespace
}  // namespace gpuslice::manifests

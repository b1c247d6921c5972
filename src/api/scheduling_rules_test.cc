#include "api/scheduling_rules.h"

#include <gmock/gmock.h>

#include "api/pod.h"
#include "base/yaml.h"
#include "model/builders.h"

namespace gpuslice {
namespace {

// `spec` and `metadata` are members in YAML's flow style.
Pod GpuPodWith(const std::string& name, const std::string& spec, const std::string& metadata = "") {
  Json object;
  const std::string text =
      "{metadata: {name: " + name + ", uid: " + name + ", namespace: ns, labels: {app: " + name + "}, " +
      metadata + "}, spec: {containers: [{name: main, resources: {limits: {aliyun.com/gpu-mem: 1}}}], " +
      spec + "}}";
  EXPECT_TRUE(ForEachYamlDocument(text, {.has_types = true}, [&](const YamlDocument& it) {
    return it.value.transform([&](const Json& value) { object = value; });
  }));
  return ReadPod(object);
}

std::string Avoiding(const std::string& app, const std::string& key) {
  return "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: " +
         key + ", labelSelector: {matchLabels: {app: " + app + "}}}]}}";
}

// The nodes a1 and a2 are in one zone, and b1 in another. The pod runs on a1, and `other` on b1.
std::string NodesOpenTo(const std::string& spec, const std::string& other = "") {
  Snapshot cluster;
  std::map<std::string, NodeTraits> traits;
  for (const std::string name : {"a1", "a2", "b1", "b2"}) {
    cluster.PutNode(builders::NodeOf(name, {16}));
    traits[name] = {.name = name,
                    .labels = NodeLabels({{"zone", name.substr(0, 1)}, {kHostnameLabel, name}})};
  }
  const Pod pod = GpuPodWith("p", "nodeName: a1, " + spec);
  for (const Pod& it : {pod, GpuPodWith("other", "nodeName: b1, " + other)})
    cluster.Add(Owner(it), Allocation::State::kBound);
  VolumeRules volumes;
  AddVolumeRule(
      ParseYaml(
          "{spec: {claimRef: {namespace: ns, name: zonal}, nodeAffinity: {required: {nodeSelectorTerms: "
          "[{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}}}")
          .value(),
      volumes);
  SchedulingRules rules(
      cluster, [&](const std::string& node) { return &traits.at(node); },
      [&]() -> const auto& { return volumes; });
  std::string names;
  for (const NodeInfo* info : cluster.NodeInfos()) names += rules.MayRunOn(pod, *info) ? info->node.name : "";
  return names;
}

TEST(SchedulingRules, SayWhereARunningPodCouldGo) {
  const std::string port = "initContainers: [{name: i, ports: [{hostPort: 80}]}]";
  EXPECT_EQ(NodesOpenTo(""), "a1a2b1b2");
  EXPECT_EQ(NodesOpenTo("nodeSelector: {zone: a}"), "a1a2");
  EXPECT_EQ(NodesOpenTo(port, port), "a1a2b2");
  EXPECT_EQ(NodesOpenTo(Avoiding("other", kHostnameLabel)), "a1a2b2");
  EXPECT_EQ(NodesOpenTo("", Avoiding("p", kHostnameLabel)), "a1a2b2");
  EXPECT_EQ(NodesOpenTo(Avoiding("other", "zone")), "a1a2");
  EXPECT_EQ(NodesOpenTo("", Avoiding("p", "zone")), "a1a2");
  EXPECT_EQ(NodesOpenTo(Avoiding("p", "zone")), "a1a2b1b2");
  EXPECT_EQ(NodesOpenTo("volumes: [{name: v, persistentVolumeClaim: {claimName: zonal}}]"), "a1a2");
  EXPECT_EQ(NodesOpenTo("volumes: [{name: v, persistentVolumeClaim: {claimName: unknown}}]"), "a1");
  EXPECT_EQ(NodesOpenTo("volumes: [{name: v, hostPath: {path: /data}}]"), "a1");
  EXPECT_EQ(NodesOpenTo("topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]"), "a1");
  EXPECT_EQ(NodesOpenTo("topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}]"), "a1a2b1b2");
}

TEST(Mobility, FollowsTheControllerAndTheAnnotations) {
  const auto of = [](const std::string& kind, const std::string& annotations, const std::string& spec = "") {
    return GpuPodWith("p", spec,
                      "annotations: {" + annotations +
                          "}, ownerReferences: [{controller: true, kind: " + kind + "}]")
        .restraint;
  };
  EXPECT_EQ(GpuPodWith("p", "").restraint, Restraint::kNoController);
  EXPECT_EQ(of("ReplicaSet", ""), Restraint::kNone);
  EXPECT_EQ(of("DaemonSet", ""), Restraint::kBoundToNode);
  EXPECT_EQ(of("Job", ""), Restraint::kJob);
  EXPECT_EQ(of("Workflow", "", "restartPolicy: Never"), Restraint::kJob);
  EXPECT_EQ(of("Job", "gpuslice.io/movable: 'True'"), Restraint::kNone);
  for (const char* annotation :
       {"gpuslice.io/movable: 'false'", "gpuslice.io/movable: 'no'", "karpenter.sh/do-not-disrupt: 'true'",
        "cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'"})
    EXPECT_EQ(of("ReplicaSet", annotation), Restraint::kOptedOut) << annotation;
}

}  // namespace
}  // namespace gpuslice

// What is read on kube-scheduler's behalf.
#include <gtest/gtest.h>

#include "api/fields/host.h"
#include "api/fields/node_rules.h"

namespace gpuslice {
namespace {

Host HostAskedBy(std::string_view spec) { return HostRequestOf(ParseJson(spec).value()); }

TEST(HostRequest, IsThePeakOfTheContainersPlusOverhead) {
  EXPECT_EQ(HostAskedBy(R"({
    "initContainers": [
      {"restartPolicy": "Always", "resources": {"requests": {"cpu": "100m", "memory": "1Gi"}}},
      {"resources": {"requests": {"cpu": "4"}}}],
    "containers": [
      {"resources": {"requests": {"cpu": "0.5"}, "limits": {"cpu": "9", "memory": "2Gi"}}},
      {"resources": {"requests": {"cpu": 1, "memory": "3Gi"}}}],
    "overhead": {"cpu": "250m"}})"),
            (Host{.millicores = 4350, .memory = GiB(6)}));
}

TEST(HostRequest, ThePodsOwnRequestReplacesItsContainers) {
  EXPECT_EQ(HostAskedBy(R"({"resources": {"requests": {"cpu": "8"}},
                            "containers": [{"resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}]})"),
            (Host{.millicores = 8000, .memory = GiB(1)}));
}

TEST(Eligibility, FollowsSelectorsAffinityAndTaints) {
  const NodeTraits node = ReadTraits(ParseJson(R"({
    "metadata": {"name": "n", "labels": {"zone": "a", "generation": "7"}},
    "spec": {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"},
                        {"key": "soft", "effect": "PreferNoSchedule"}]}})")
                                         .value());
  const auto may_run = [&](const std::string& members) {
    return MayRunOn(ParseJson("{" + members + "}").value(), node);
  };
  EXPECT_FALSE(may_run(""));
  EXPECT_FALSE(may_run(R"("tolerations": [{"key": "gpu", "value": "no"}])"));
  EXPECT_FALSE(may_run(R"("tolerations": [{"operator": "Exists", "effect": "NoExecute"}])"));
  const std::string tolerant = R"("tolerations": [{"key": "gpu", "value": "yes"}], )";
  EXPECT_TRUE(may_run(tolerant + R"("nodeSelector": {"zone": "a"})"));
  EXPECT_FALSE(may_run(tolerant + R"("nodeSelector": {"zone": "b"})"));

  const auto matches = [&](const std::string& requirement) {
    return may_run(tolerant +
                   R"("affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
                      {"nodeSelectorTerms": [{}, {"matchExpressions": [)" +
                   requirement + "]}]}}}");
  };
  EXPECT_TRUE(matches(R"({"key": "zone", "operator": "In", "values": ["b", "a"]})"));
  EXPECT_FALSE(matches(R"({"key": "zone", "operator": "NotIn", "values": ["a"]})"));
  EXPECT_TRUE(matches(R"({"key": "rack", "operator": "NotIn", "values": ["a"]})"));
  EXPECT_FALSE(matches(R"({"key": "zone", "operator": "DoesNotExist"})"));
  EXPECT_TRUE(matches(R"({"key": "generation", "operator": "Gt", "values": ["6"]})"));
  EXPECT_FALSE(matches(R"({"key": "generation", "operator": "Lt", "values": ["7"]})"));
}

}  // namespace
}  // namespace gpuslice

#include "diagnose/state/own_pods.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/url.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {

std::vector<const Json*> OwnPods(const ClusterState& cluster, const std::string& component) {
  std::vector<const Json*> pods;
  for (const Json& pod : cluster.own_pods) {
    if (ComponentOf(pod) == component) pods.push_back(&pod);
  }
  std::ranges::stable_partition(pods, [](const Json* pod) { return IsReady(*pod); });
  return pods;
}

const Json* AgentPodOn(const ClusterState& cluster, const std::string& node) {
  const auto found = std::ranges::find_if(cluster.own_pods, [&](const Json& pod) {
    return TextOf(At(pod, "spec", "nodeName")) == node && ComponentOf(pod) == "agent";
  });
  return found != cluster.own_pods.end() ? &*found : nullptr;
}

std::string OwnSchedulerName(const ClusterState& cluster) {
  const auto webhook = std::ranges::find(cluster.own_pods, "webhook", ComponentOf);
  const std::string name =
      webhook != cluster.own_pods.end() ? FlagIn(At(*webhook, "spec"), "--route-to") : "";
  return name == kDefaultScheduler ? "" : name;
}

TextMap AgentPaths(const ClusterState& cluster) {
  TextMap paths;
  const auto port_on = [&](const std::string& name) {
    const Node* node = cluster.ledger.FindNode(name);
    return node == nullptr || node->agent_address.empty()
               ? ""
               : node->agent_address.substr(node->agent_address.rfind(':'));
  };
  for (const Node* node : cluster.ledger.Nodes()) {
    // One that was started by hand is out of reach unless it listens at its node's address.
    if (!port_on(node->name).empty() &&
        report::UsageAddressOf(*node) == HostInUrl(node->address) + port_on(node->name)) {
      paths[node->name] =
          fmt::format("/api/v1/nodes/http:{}{}/proxy", UrlEncode(node->name), port_on(node->name));
    }
  }
  // For a user who may not list the agents' pods.
  for (const Node* node : cluster.knows_all_pods ? std::vector<const Node*>() : cluster.ledger.Nodes()) {
    const std::vector<std::string> names = Split(node->agent_pod, '/');
    if (names.size() == 2 && IsServing(*node) && !port_on(node->name).empty())
      paths[node->name] = kube::PodPath({.ns = names[0], .name = names[1]}) + port_on(node->name) + "/proxy";
  }
  for (const Json* pod : OwnPods(cluster, "agent")) {
    const std::string node = TextAt(*pod, "spec", "nodeName");
    if (!IsReady(*pod) || port_on(node).empty()) continue;
    const kube::Ref ref{.ns = TextAt(*pod, "metadata", "namespace"),
                        .name = TextAt(*pod, "metadata", "name")};
    paths[node] = kube::PodPath(ref) + port_on(node) + "/proxy";
  }
  return paths;
}

}  // namespace gpuslice::diagnose

#include "cli/cluster_status.h"

#include <future>

#include "diagnose/explain/waiting.h"
#include "diagnose/state/own_pods.h"
#include "report/pending/held_back.h"
#include "report/web/usage_client.h"

namespace gpuslice::cli {

report::Status WithUse(const diagnose::ClusterState& cluster, kube::Client& client, report::Status status,
                       Duration patience) {
  const TextMap paths = diagnose::AgentPaths(cluster);
  const auto done = std::make_shared<std::promise<report::Status>>();
  std::future<report::Status> result = done->get_future();
  report::AddUse(
      client, std::move(status), [&](const report::NodeView& node) { return ValueOf(paths, node.name); },
      patience, [done](report::Status with_use) { done->set_value(std::move(with_use)); });
  return result.get();
}

}  // namespace gpuslice::cli

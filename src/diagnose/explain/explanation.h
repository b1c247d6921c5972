#pragma once

#include "api/usage.h"
#include "diagnose/explain/node_verdicts.h"

namespace gpuslice::diagnose {

// What one container holds on one card.
struct Holding {
  std::string container;
  Card card;
  Bytes share;
  std::int64_t compute = 0;
  std::optional<ContainerUse> use;
  std::optional<GpuTime> time;
};

// A running pod, and where it would go so that a waiting one can start.
struct ProposedMove {
  std::string pod;  // NAMESPACE/NAME.
  std::string node;
  std::vector<int> cards;
};

struct Explanation {
  std::string kind = "Pod";
  std::string ns;
  std::string name;
  std::string state;  // The pod's phase or, for a manifest, one of the states in forecast.h.
  std::string node;
  report::Cause cause;
  std::vector<NodeGroup> groups;
  std::vector<Holding> holdings;
  std::vector<ProposedMove> moves;
  std::vector<std::string> notes;
  std::int64_t copies = 0;  // These two are a manifest's.
  std::int64_t copies_fitting = 0;
};

using report::Because;
using report::Reason;

// Any pod, as the API server shows it. For a bound one it reads the events and asks the agent too. For one
// that waits it can plan moves, which looks at the whole cluster.
Explanation ExplainPod(const ClusterState& cluster, Reader& reader, const Json& pod, bool plans_moves);

// docs/reference/json-output.md has the format.
JsonObject ToJson(const Explanation& explanation);

}  // namespace gpuslice::diagnose

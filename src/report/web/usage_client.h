#pragma once

#include "api/usage.h"
#include "kube/client.h"
#include "report/status.h"

namespace gpuslice::report {

// The path, on `client`, of the agent of this node, before its own route. Empty where there is no way to it.
using AgentPath = std::function<std::string(const NodeView&)>;

kube::Call UsageCall(const std::string& agent_path, Duration timeout);

// Asks the nodes' agents, several at a time, what is really in use. `done` is called within `patience`, often
// on the client's thread. The nodes that did not answer keep no figures, and get one note.
void AddUse(kube::Client& client, Status status, const AgentPath& path_of, Duration patience,
            std::function<void(Status)> done);

}  // namespace gpuslice::report

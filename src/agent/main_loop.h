#pragma once

#include "agent/settings.h"
#include "kube/config.h"

namespace gpuslice::agent {

// Waits for cards, offers them and serves pods until SIGTERM or SIGINT, which must be blocked. When the
// operator's choices for the node change, it offers the cards afresh. It returns the exit status.
int RunAgent(const Settings& settings, kube::Config config);

}  // namespace gpuslice::agent

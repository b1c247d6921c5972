#pragma once

#include <map>

#include "http/server.h"

namespace gpuslice::http {

// Says why a program is not ready, or "" if it is. It is called from a server's threads.
using WhyNotReady = std::function<std::string()>;

// The answer of /healthz or /readyz. None for any other path.
std::optional<Response> AnswerProbe(const std::string& path, const WhyNotReady& why_not_ready);

// A server with those two routes, and more by their paths. Null for port 0.
Result<std::unique_ptr<Server>> ServeProbes(const std::string& address, int port, WhyNotReady why_not_ready,
                                            std::map<std::string, Handler> more = {});

}  // namespace gpuslice::http

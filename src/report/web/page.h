#pragma once

#include "http/server.h"
#include "report/status.h"

namespace gpuslice::report {

inline constexpr int kDefaultPagePort = 32764;

// It must not block. It calls its second argument once, with the status or with why there is none yet.
using StatusSource = std::function<void(const Selection&, std::function<void(Result<Status>)>)>;

// Serves the read-only status page. On loopback it answers only to loopback's names, so that a web site whose
// name is pointed at 127.0.0.1 cannot read it through a visitor's browser.
Result<std::unique_ptr<http::Server>> ServePage(const std::string& address, int port, StatusSource source);

}  // namespace gpuslice::report

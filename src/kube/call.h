#pragma once

#include <expected>
#include <functional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/result.h"
#include "base/url.h"

namespace gpuslice::kube {

// One HTTP request: to the API server, or to a kubelet, an agent or Prometheus.
struct Call {
  std::string method = "GET";
  std::string path;  // With its query, already encoded.
  std::string body;
  bool is_strategic = false;                    // Else a PATCH is a JSON merge patch.
  Duration timeout = std::chrono::seconds(30);  // For all its tries together.
  std::chrono::seconds most_silence{};  // If not 0, it fails when nothing has arrived for about this long.
  bool waits_out_429 = true;            // An eviction that a budget forbids is a 429 too.
  std::size_t most_bytes = std::size_t{1} << 30;  // Of the reply or, with `on_line`, of one line.
  // When set, it gets each line of a successful reply as it arrives, and ends the call by returning false.
  std::function<bool(std::string_view)> on_line;
};

struct Failure {
  int status = 0;  // HTTP's, or 0 when no reply came.
  std::string message;
  std::string remedy;
  bool sent = true;  // False when the request is known never to have left.
  Duration retry_after{};
};

inline Error ErrorOf(const Failure& failure) {
  using enum Error::Code;
  Error error{.code = kFailed, .cause = failure.message, .remedy = failure.remedy};
  if (failure.status == 0 || failure.status == 429 || failure.status >= 500) error.code = kUnavailable;
  if (failure.status == 400 || failure.status == 422) error.code = kInvalid;
  if (failure.status == 401 || failure.status == 403) error.code = kForbidden;
  if (failure.status == 404) error.code = kNotFound;
  return error;
}

inline std::string Describe(const Failure& failure) { return ErrorOf(failure).Text(); }

// The body of a 2xx reply.
using Reply = std::expected<std::string, Failure>;

}  // namespace gpuslice::kube

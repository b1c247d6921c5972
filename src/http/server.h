#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "http/tls.h"

// A small HTTP/1.1 server. It keeps Beast, which is slow to compile, in one file.
namespace gpuslice::http {

struct Request {
  std::string method;
  std::string host;  // The header.
  std::string path;
  std::string query;  // Still encoded.
  // An error when the body was over the limit. The handler still answers, in its route's own way.
  Result<std::string> body;
};

struct Response {
  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

// Call it once, from any thread, before the server is destroyed. Until then the request costs no thread.
using Respond = std::function<void(Response)>;

// Runs on the server's threads, so it must not block.
using Handler = std::function<void(const Request&, Respond)>;

struct Options {
  std::string address;  // "::" is every address of both families, or of IPv4 where the kernel has no IPv6.
  int port = 0;
  int threads = 1;
  std::size_t body_limit = 0;          // All bodies and replies on their way together get 64 MiB more.
  std::size_t most_connections = 512;  // Or a fifth of the descriptors that the process may have.
  const TlsIdentity* tls = nullptr;    // Null for plain HTTP. While it is not set, connections are closed.
};

class Server {
 public:
  static Result<std::unique_ptr<Server>> Start(const Options& options, Handler handler);

  Server() = default;
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  virtual ~Server() = default;

  // The one that the system chose, if the options gave 0.
  [[nodiscard]] virtual int Port() const = 0;

  // Refuses new connections, and returns when every request so far is answered or after `seconds`.
  virtual void Drain(int seconds) = 0;
  // No handler is running or will run when it returns. A later Respond does nothing.
  virtual void Stop() = 0;
};

}  // namespace gpuslice::http

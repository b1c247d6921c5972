#pragma once

#include <memory>

#include "kube/call.h"
#include "kube/login.h"

namespace gpuslice::kube {

// Makes calls to the API server on one thread of its own, any number at once. Safe from any thread.
// An exec login runs on a second thread, and holds up only the calls that have not started.
// Within a call's timeout it waits out a 429's Retry-After, and tries fresh credentials once after a 401.
class Client {
 public:
  explicit Client(std::shared_ptr<Login> login);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // `done` is called exactly once, usually on the client's thread, and must not block.
  void Send(Call call, std::function<void(Reply)> done);

  // Blocks, so never call it from `done` or `on_line`.
  Reply Do(Call call);

  // Fails every call in flight, and every later one at once. No callback is running when it returns.
  void Stop();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace gpuslice::kube

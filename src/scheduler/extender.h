#pragma once

#include "scheduler/routes.h"
#include "scheduler/waker.h"

namespace gpuslice::scheduler {

// Everything that kube-scheduler's calls need.
class Extender {
 public:
  Extender(const std::shared_ptr<kube::Login>& login, std::unique_ptr<Policy> policy)
      : books_(std::move(policy)), follower_(login, books_), client_(login) {}
  Extender(const Extender&) = delete;
  Extender& operator=(const Extender&) = delete;
  ~Extender() { client_.Stop(); }

  // Stop the server before this is destroyed, and destroy it afterwards.
  Result<std::unique_ptr<http::Server>> Listen(const std::string& address, int port) {
    // A filter call with 5,000 whole nodes is about 100 MiB.
    return http::Server::Start(
        {.address = address, .port = port, .threads = 2, .body_limit = std::size_t{256} << 20},
        std::bind_front(&Routes::Handle, &routes_));
  }

  // Call it regularly.
  void Tick() {
    waker_.Tick();
    binder_.Audit();
  }

  [[nodiscard]] std::string WhyNotReady() const { return follower_.WhyNotReady(); }

 private:
  Books books_;
  const Follower follower_;
  kube::Client client_;
  Binder binder_{books_, client_};
  Waker waker_{books_, client_};
  const Routes routes_{books_, binder_, follower_};
};

}  // namespace gpuslice::scheduler

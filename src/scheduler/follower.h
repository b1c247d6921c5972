#pragma once

#include "kube/watcher.h"
#include "scheduler/books.h"

namespace gpuslice::scheduler {

// Keeps the books in step with the cluster's nodes and pods, and with the ConfigMaps that close cards.
class Follower {
 public:
  Follower(const std::shared_ptr<kube::Login>& login, Books& books);

  // Empty once the lists are loaded. Before that, any answer could overbook a card.
  [[nodiscard]] std::string WhyNotReady() const;

 private:
  kube::Watcher nodes_;
  kube::Watcher pods_;
  kube::Watcher withdrawals_;
};

}  // namespace gpuslice::scheduler

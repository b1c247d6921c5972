#pragma once

#include <deque>

#include "kube/api.h"
#include "scheduler/books.h"

namespace gpuslice::scheduler {

// Has kube-scheduler try a refused pod again as soon as it fits. An extender has no call for that, but any
// change to the pod requeues it, so an annotation is patched.
class Waker {
 public:
  Waker(Books& books, kube::Client& client) : books_(books), client_(client) {}

  // Call it regularly. Each call sends a few patches at most, so that a long queue does not crowd out binds.
  void Tick();

 private:
  Books& books_;
  kube::Client& client_;
  std::deque<kube::Ref> queue_;
};

}  // namespace gpuslice::scheduler

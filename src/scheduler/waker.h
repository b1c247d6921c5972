#pragma once

#include <deque>

#include "kube/api.h"
#include "scheduler/books.h"

namespace gpuslice::scheduler {

// An extender has no call that has kube-scheduler try a pod again. Any change to the pod does, so this
// patches an annotation.
kube::Call RequeueCall(const kube::Ref& pod);

// Has a refused pod tried again as soon as it fits.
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

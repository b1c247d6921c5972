#pragma once

#include <mutex>

namespace gpuslice::scheduler {

// A thread that waits for it gets it before its holder can take it again. With std::mutex, a loop that locks
// for one short step at a time can keep filter waiting until the loop ends.
class FairMutex {
 public:
  void lock() {
    const std::scoped_lock next_in_line(next_);
    held_.lock();
  }
  void unlock() { held_.unlock(); }

 private:
  std::mutex next_;
  std::mutex held_;
};

}  // namespace gpuslice::scheduler

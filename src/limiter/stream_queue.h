#pragma once

#include <array>

#include "limiter/freestanding/nvidia.h"

namespace gpuslice::limiter {

// The launches that are in flight on one stream, each known by an event that was recorded after it, and how
// long they will take. All zeroes is an unused queue. Its caller keeps threads apart.
class StreamQueue {
 public:
  static constexpr std::size_t kMostLaunches = 256;

  [[nodiscard]] bool IsOf(CUcontext context, std::uint64_t stream) const {
    return context_ == context && stream_ == stream;
  }
  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool IsFree() const { return size_ == 0 && events_out_ == 0; }

  // For a free queue, which is unused or of the same context.
  void Assign(CUcontext context, std::uint64_t stream);
  // Destroys its events, and leaves it unused.
  void Clear();

  // An event of the current context, which is the queue's, or null. Each must come back by Return.
  CUevent TakeEvent();
  void Return(CUevent event, bool was_recorded, std::uint64_t now);

  // Asks the driver, and returns how many launches have ended. `processes` share the card.
  std::size_t Poll(std::uint64_t now, std::uint64_t processes);

  // An estimate, in nanoseconds of the card's time. It is UINT64_MAX for a queue that takes no more.
  [[nodiscard]] std::uint64_t WorkLeft() const;

 private:
  void Keep(CUevent event);

  CUcontext context_;
  std::uint64_t stream_;
  std::array<CUevent, kMostLaunches> events_;  // A ring.
  std::size_t first_;
  std::size_t size_;
  std::array<CUevent, kMostLaunches> spares_;
  std::size_t spare_count_;
  std::size_t events_out_;
  std::uint64_t polled_at_;
  double oldest_has_run_;
  // Lately, the card's time and the launches that ended in it.
  double recent_time_;
  double recent_launches_;
};

}  // namespace gpuslice::limiter

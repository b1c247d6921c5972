#include "limiter/stream_queue.h"

#include <span>
#include <utility>

#include "limiter/driver.h"
#include "limiter/freestanding/waiting.h"

namespace gpuslice::limiter {

void StreamQueue::Assign(CUcontext context, std::uint64_t stream) {
  context_ = context;
  stream_ = stream;
  recent_time_ = recent_launches_ = 0;
}

void StreamQueue::Clear() {
  for (; size_ > 0; --size_) DRIVER(cuEventDestroy_v2)(events_[first_++ % kMostLaunches]);
  for (CUevent spare : std::span(spares_).first(std::exchange(spare_count_, 0)))
    DRIVER(cuEventDestroy_v2)(spare);
  context_ = nullptr;
}

CUevent StreamQueue::TakeEvent() {
  CUevent event = spare_count_ > 0 ? spares_[--spare_count_] : nullptr;
  if (event == nullptr && DRIVER(cuEventCreate)(&event, unsigned{CU_EVENT_DISABLE_TIMING}) != CUDA_SUCCESS)
    return nullptr;
  ++events_out_;
  return event;
}

void StreamQueue::Return(CUevent event, bool was_recorded, std::uint64_t now) {
  --events_out_;
  if (context_ == nullptr) return;  // Its context has ended meanwhile, and the event with it.
  if (!was_recorded) {
    Keep(event);
    return;
  }
  if (size_ == 0) {
    polled_at_ = now;
    oldest_has_run_ = 0;
  }
  // A stream runs in order, so this event stands for the one before it too.
  if (size_ == kMostLaunches) Keep(events_[(first_ + --size_) % kMostLaunches]);
  events_[(first_ + size_++) % kMostLaunches] = event;
}

std::size_t StreamQueue::Poll(std::uint64_t now, std::uint64_t processes) {
  constexpr double kLately = 16 * share::kMillisecond;
  if (size_ == 0) return 0;
  std::size_t ended = 0;
  // After an error nothing of the context runs any more.
  for (; size_ > 0 && DRIVER(cuEventQuery)(events_[first_ % kMostLaunches]) != CUDA_ERROR_NOT_READY;
       --size_, ++ended)
    Keep(events_[first_++ % kMostLaunches]);
  // With other processes' turns left in, short kernels would seem long, too few would be queued to fill a
  // turn, and they would seem longer still.
  if (now > polled_at_) {
    oldest_has_run_ += static_cast<double>(now - std::exchange(polled_at_, now)) /
                       static_cast<double>(std::max<std::uint64_t>(processes, 1));
  }
  if (ended == 0) return 0;
  if (recent_time_ > kLately) {
    recent_time_ /= 2;
    recent_launches_ /= 2;
  }
  recent_time_ += std::exchange(oldest_has_run_, 0);
  recent_launches_ += static_cast<double>(ended);
  return ended;
}

std::uint64_t StreamQueue::WorkLeft() const {
  if (size_ == kMostLaunches || (recent_launches_ == 0 && size_ >= 2)) return UINT64_MAX;
  if (size_ == 0 || recent_launches_ == 0) return 0;
  const double each = recent_time_ / recent_launches_;
  return static_cast<std::uint64_t>((static_cast<double>(size_) * each) - std::min(oldest_has_run_, each));
}

void StreamQueue::Keep(CUevent event) {
  if (spare_count_ < spares_.size()) {
    spares_[spare_count_++] = event;
  } else {
    DRIVER(cuEventDestroy_v2)(event);
  }
}

}  // namespace gpuslice::limiter

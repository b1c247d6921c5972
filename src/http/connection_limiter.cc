#include "http/connection_limiter.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"

namespace gpuslice::http {

ConnectionLimiter::Slot::Slot(ConnectionLimiter& limiter, std::function<void()> evict) : limiter_(limiter) {
  const std::scoped_lock lock(limiter.mutex_);
  std::list<Guest>& list = limiter.waited_for_;
  guest_ = list.insert(list.end(), {.evict = std::move(evict), .list = &list});
  if (list.size() + limiter.served_.size() > limiter.most_connections_) limiter.Evict(list.begin());
}

ConnectionLimiter::Slot::~Slot() {
  const std::scoped_lock lock(limiter_.mutex_);
  limiter_.bytes_ -= guest_->bytes;
  guest_->list->erase(guest_);
}

void ConnectionLimiter::Slot::WaitForClient() {
  const std::scoped_lock lock(limiter_.mutex_);
  limiter_.Move(guest_, limiter_.waited_for_);
}

void ConnectionLimiter::Slot::WaitForServer() {
  const std::scoped_lock lock(limiter_.mutex_);
  limiter_.Move(guest_, limiter_.served_);
}

void ConnectionLimiter::Slot::Hold(std::size_t bytes) {
  const std::scoped_lock lock(limiter_.mutex_);
  if (guest_->list == &limiter_.evicted_) return;
  limiter_.bytes_ += bytes - std::exchange(guest_->bytes, bytes);
  auto next = limiter_.waited_for_.begin();
  // One that holds everything stays: a body has a limit of its own, and a reply is ours.
  while (limiter_.bytes_ > limiter_.most_bytes_ && next != limiter_.waited_for_.end()) {
    const auto guest = next++;
    if (guest->bytes > 0 && guest->bytes < limiter_.bytes_) limiter_.Evict(guest);
  }
}

void ConnectionLimiter::Move(std::list<Guest>::iterator guest, std::list<Guest>& to) {
  if (guest->list != &evicted_) to.splice(to.end(), *std::exchange(guest->list, &to), guest);
}

void ConnectionLimiter::Evict(std::list<Guest>::iterator guest) {
  Move(guest, evicted_);
  bytes_ -= std::exchange(guest->bytes, 0);
  guest->evict();
  if (warnings_.Allows(Clock::now())) {
    log::Warn(fmt::format(
        "past {} connections or {} MiB on their way, so closing the slowest; find who else calls this port",
        most_connections_, most_bytes_ >> 20));
  }
}

}  // namespace gpuslice::http

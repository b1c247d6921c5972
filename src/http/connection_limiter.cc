#include "http/connection_limiter.h"

#include <format>
#include <utility>

#include "base/log.h"

namespace gpuslice::http {

Seating::Seat::Seat(Seating& seating, std::function<void()> evict) : seating_(seating) {
  const std::scoped_lock lock(seating.mutex_);
  std::list<Guest>& list = seating.waited_for_;
  guest_ = list.insert(list.end(), {.evict = std::move(evict), .list = &list});
  if (list.size() + seating.served_.size() > seating.most_connections_) seating.Evict(list.begin());
}

Seating::Seat::~Seat() {
  const std::scoped_lock lock(seating_.mutex_);
  seating_.bytes_ -= guest_->bytes;
  guest_->list->erase(guest_);
}

void Seating::Seat::WaitForClient() {
  const std::scoped_lock lock(seating_.mutex_);
  seating_.Move(guest_, seating_.waited_for_);
}

void Seating::Seat::WaitForServer() {
  const std::scoped_lock lock(seating_.mutex_);
  seating_.Move(guest_, seating_.served_);
}

void Seating::Seat::Hold(std::size_t bytes) {
  const std::scoped_lock lock(seating_.mutex_);
  if (guest_->list == &seating_.evicted_) return;
  seating_.bytes_ += bytes - std::exchange(guest_->bytes, bytes);
  auto next = seating_.waited_for_.begin();
  // One that holds everything stays: a body has a limit of its own, and a reply is ours.
  while (seating_.bytes_ > seating_.most_bytes_ && next != seating_.waited_for_.end()) {
    const auto guest = next++;
    if (guest->bytes > 0 && guest->bytes < seating_.bytes_) seating_.Evict(guest);
  }
}

void Seating::Move(std::list<Guest>::iterator guest, std::list<Guest>& to) {
  if (guest->list != &evicted_) to.splice(to.end(), *std::exchange(guest->list, &to), guest);
}

void Seating::Evict(std::list<Guest>::iterator guest) {
  Move(guest, evicted_);
  bytes_ -= std::exchange(guest->bytes, 0);
  guest->evict();
  if (warnings_.Allows(Clock::now())) {
    log::Warn(std::format(
        "past {} connections or {} MiB on their way, so closing the slowest; find who else calls this port",
        most_connections_, most_bytes_ >> 20));
  }
}

}  // namespace gpuslice::http

#include "http/connection_limiter.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"

namespace gpuslice::http {

ConnectionLimiter::Slot::Slot(ConnectionLimiter& limiter, std::function<void()> evict) : limiter_(limiter) {
  const std::scoped_lock lock(limiter.mutex_);
  std::list<Entry>& list = limiter.waiting_for_client_;
  entry_ = list.insert(list.end(), {.evict = std::move(evict), .list = &list});
  if (list.size() + limiter.waiting_for_server_.size() > limiter.most_connections_)
    limiter.Evict(list.begin());
}

ConnectionLimiter::Slot::~Slot() {
  const std::scoped_lock lock(limiter_.mutex_);
  limiter_.bytes_ -= entry_->bytes;
  entry_->list->erase(entry_);
}

void ConnectionLimiter::Slot::WaitForClient() {
  const std::scoped_lock lock(limiter_.mutex_);
  limiter_.Move(entry_, limiter_.waiting_for_client_);
}

void ConnectionLimiter::Slot::WaitForServer() {
  const std::scoped_lock lock(limiter_.mutex_);
  limiter_.Move(entry_, limiter_.waiting_for_server_);
}

void ConnectionLimiter::Slot::Hold(std::size_t bytes) {
  const std::scoped_lock lock(limiter_.mutex_);
  if (entry_->list == &limiter_.evicted_) return;
  limiter_.bytes_ += bytes - std::exchange(entry_->bytes, bytes);
  auto next = limiter_.waiting_for_client_.begin();
  // One that holds everything stays: a body has a limit of its own, and a reply is ours.
  while (limiter_.bytes_ > limiter_.most_bytes_ && next != limiter_.waiting_for_client_.end()) {
    const auto entry = next++;
    if (entry->bytes > 0 && entry->bytes < limiter_.bytes_) limiter_.Evict(entry);
  }
}

void ConnectionLimiter::Move(std::list<Entry>::iterator entry, std::list<Entry>& to) {
  if (entry->list != &evicted_) to.splice(to.end(), *std::exchange(entry->list, &to), entry);
}

void ConnectionLimiter::Evict(std::list<Entry>::iterator entry) {
  Move(entry, evicted_);
  bytes_ -= std::exchange(entry->bytes, 0);
  entry->evict();
  if (warnings_.Allows(Clock::now())) {
    log::Warn(fmt::format(
        "past {} connections or {} MiB on their way, so closing the slowest; find who else calls this port",
        most_connections_, most_bytes_ >> 20));
  }
}

}  // namespace gpuslice::http

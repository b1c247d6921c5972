#include "simgpu/timeline.h"

#include <algorithm>
#include <span>

namespace gpuslice::simgpu {
namespace {

// Notes that this rank has started. Returns when the last rank did, or UINT64_MAX while one has not.
std::uint64_t Arrive(const Collective& collective, std::uint64_t now, Arrivals& arrivals) {
  auto& group = arrivals.groups[collective.group % Collective::kMostGroups];
  if (Arrivals::Rank& own = group[collective.rank % Collective::kMostRanks]; own.round < collective.round) {
    own.time = now;
    own.round = collective.round;
  }
  std::uint64_t last = 0;
  for (const Arrivals::Rank& rank :
       std::span(group).first(std::min(collective.ranks, Collective::kMostRanks))) {
    if (rank.round < collective.round) return UINT64_MAX;
    if (rank.round == collective.round) last = std::max(last, rank.time.load());
  }
  return last;
}

}  // namespace

void Timeline::Join(std::size_t client, const Client& settings) {
  clients_[client] = settings;
  clients_in_use_ = std::max(clients_in_use_, client + 1);
}

void Timeline::DropWork(std::size_t client) {
  clients_[client].done = clients_[client].queued;
  clients_[client].markers_done = clients_[client].markers_queued;
}

Marker& Timeline::Mark(std::size_t client, const Collective& collective, Markers& markers) {
  Marker& marker = markers[client][clients_[client].markers_queued++ % kMostMarkers];
  marker.position = clients_[client].queued;
  marker.collective = collective;
  PassEvents(client, markers);
  return marker;
}

void Timeline::RunUntil(std::uint64_t end, Markers& markers, Arrivals& arrivals) {
  while (now_ < end) {
    if ((turn_left_ == 0 || !clients_[running_].HasWork()) && !BeginTurn()) {
      Elapse(end - now_, false);
      return;
    }
    const std::uint64_t most = std::min(end - now_, kSamplePeriod - (now_ % kSamplePeriod));
    if (switch_left_ > 0) {
      const std::uint64_t length = std::min(most, switch_left_);
      switch_left_ -= length;
      Elapse(length, true);
      continue;
    }
    const std::uint64_t length = RunClient(std::min(most, turn_left_), markers, arrivals);
    turn_left_ -= length;
    used_[clients_[running_].container] += length;
    Elapse(length, true);
    PassEvents(running_, markers);
  }
}

unsigned Timeline::BusyPercent() const {
  return static_cast<unsigned>(((100 * busy_in_last_period_) + (kSamplePeriod / 2)) / kSamplePeriod);
}

bool Timeline::BeginTurn() {
  for (std::size_t step = 1; step <= clients_in_use_; ++step) {
    const std::size_t next = (running_ + step) % clients_in_use_;
    if (!clients_[next].HasWork()) continue;
    switch_left_ = next != running_ ? clients_[next].switch_cost : 0;
    turn_left_ = std::max<std::uint64_t>(clients_[next].turn, 1);
    running_ = next;
    return true;
  }
  turn_left_ = 0;
  return false;
}

// Returns how long it ran or spun, which ends at its next marker.
std::uint64_t Timeline::RunClient(std::uint64_t most, Markers& markers, Arrivals& arrivals) {
  Client& client = clients_[running_];
  std::uint64_t until = client.queued;
  if (client.markers_done != client.markers_queued) {
    const Marker& next = markers[running_][client.markers_done % kMostMarkers];
    if (next.position <= client.done) {
      const std::uint64_t released = Arrive(next.collective, now_, arrivals);
      if (released > now_) return std::min(most, released - now_);
      ++client.markers_done;
      return 0;
    }
    until = std::min(until, next.position);
  }
  const std::uint64_t length = std::min(most, until - client.done);
  client.done += length;
  return length;
}

void Timeline::PassEvents(std::size_t client, Markers& markers) {
  for (Client& it = clients_[client]; it.markers_done != it.markers_queued; ++it.markers_done) {
    Marker& next = markers[client][it.markers_done % kMostMarkers];
    if (next.position > it.done || next.collective.ranks > 0) return;
    next.reached_at = now_;
  }
}

// A busy stretch ends with its sample period at the latest.
void Timeline::Elapse(std::uint64_t length, bool is_busy) {
  const std::uint64_t periods = ((now_ + length) / kSamplePeriod) - (now_ / kSamplePeriod);
  now_ += length;
  if (is_busy) busy_in_period_ += length;
  if (periods == 0) return;
  busy_in_last_period_ = periods == 1 ? busy_in_period_ : 0;
  busy_in_period_ = 0;
}

}  // namespace gpuslice::simgpu

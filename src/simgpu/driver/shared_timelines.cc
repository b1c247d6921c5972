#include "simgpu/driver/shared_timelines.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "simgpu/driver/machine.h"
#include "simgpu/driver/state_file.h"

namespace gpuslice::simgpu {
namespace {

constexpr std::uint64_t kCopies = 2 * kMostClients;
// The driver takes a moment to tear down a dead process's work.
constexpr std::uint64_t kSweepInterval = 50'000'000;

std::size_t LockByteOf(std::size_t card, std::size_t client) {
  return StateFile::kTimePart + (card * kMostClients) + client;
}

std::uint64_t HashOfName(std::string_view container) { return std::hash<std::string_view>()(container) | 1U; }

std::uint32_t MicrosecondsIn(const char* variable, std::uint32_t otherwise) {
  return static_cast<std::uint32_t>(std::clamp(NumberOr(variable, otherwise / 1000), 0L, 1'000'000L) * 1000);
}

}  // namespace

struct SharedTimelines::CardPart {
  // The count of changes times kCopies, plus the position of the newest copy. Each client writes two copies.
  std::atomic<std::uint64_t> newest;
  std::atomic<bool> has_collectives;
  std::array<std::atomic<std::uint64_t>, kMostClients> containers;  // Hashes of their names.
  std::array<Timeline, kCopies> copies;
  Markers markers;
};

struct SharedTimelines::Part {
  std::atomic<std::uint64_t> virtual_time;  // 0 on the real clock.
  Arrivals arrivals;
  std::array<CardPart, kMostCards> cards;
};

bool SharedTimelines::Map(bool may_create) {
  static_assert(StateFile::kTimePart + sizeof(Part) <= StateFile::kSize);
  if (part_ == nullptr)
    part_ = static_cast<Part*>(StateFile(may_create).Map(StateFile::kTimePart, sizeof(Part)));
  if (part_ == nullptr && may_create) {
    // This process has the cards to itself.
    void* own = mmap(nullptr, sizeof(Part), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (own != MAP_FAILED) part_ = static_cast<Part*>(own);
  }
  return part_ != nullptr;
}

bool SharedTimelines::Join(std::size_t card) {
  if (!Map(true)) return false;
  const StateFile file;
  std::size_t client = 0;
  while (file.IsOpen() && client < kMostClients && !file.TryLock(LockByteOf(card, client))) ++client;
  if (client == kMostClients) return false;
  file.KeepLocks();
  clients_[card] = client;
  return true;
}

std::uint64_t SharedTimelines::Now() const {
  if (const std::uint64_t time = part_->virtual_time; time != 0) return time;
  return static_cast<std::uint64_t>(
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
}

std::uint64_t SharedTimelines::CopyNewest(std::size_t card, Timeline& copy) const {
  const CardPart& part = part_->cards[card];
  while (true) {
    const std::uint64_t newest = part.newest;
    std::memmove(&copy, &part.copies[newest % kCopies], sizeof copy);
    std::atomic_thread_fence(std::memory_order_acquire);
    if (part.newest == newest) return newest;
  }
}

void SharedTimelines::BringUpToDate(std::size_t card, Timeline& timeline) {
  Markers& markers = part_->cards[card].markers;
  const std::uint64_t now = Now();
  if (const std::uint64_t sweep_at = ((timeline.now() / kSweepInterval) + 1) * kSweepInterval;
      sweep_at <= now) {
    timeline.RunUntil(sweep_at, markers, part_->arrivals);
    const StateFile file;
    for (std::size_t client = 0; client < timeline.clients(); ++client) {
      if (client != clients_[card] && !file.IsLocked(LockByteOf(card, client))) timeline.DropWork(client);
    }
  }
  timeline.RunUntil(now, markers, part_->arrivals);
}

Timeline::Client SharedTimelines::NewClient(std::size_t card) const {
  Timeline::Client client;
  const std::uint64_t name = HashOfName(VariableOr("GPUSLICE_SIM_CONTAINER", VariableOr("HOSTNAME", "")));
  // Past the table's size, containers share its last entry.
  for (std::uint64_t seen = 0; client.container + 1 < kMostClients; ++client.container, seen = 0) {
    if (part_->cards[card].containers[client.container].compare_exchange_strong(seen, name) || seen == name)
      break;
  }
  client.turn = MicrosecondsIn("GPUSLICE_SIM_TURN_MICROSECONDS", client.turn);
  client.switch_cost = MicrosecondsIn("GPUSLICE_SIM_SWITCH_MICROSECONDS", client.switch_cost);
  return client;
}

bool SharedTimelines::Change(std::size_t card, const Edit& edit) {
  const bool is_new = !clients_[card];
  if (is_new && !Join(card)) return false;
  const std::size_t client = clients_[card].value_or(0);
  CardPart& part = part_->cards[card];
  // A peer's kernel has started by now, even if no process has looked at its card since.
  for (std::size_t other = 0; part.has_collectives && other < kMostCards; ++other) {
    if (other != card && part_->cards[other].has_collectives) static_cast<void>(Read(other));
  }
  const std::uint64_t own = (2 * client) + (part.newest % kCopies == 2 * client ? 1 : 0);
  Timeline& copy = part.copies[own];
  for (bool is_done = false; !is_done;) {
    std::uint64_t newest = CopyNewest(card, copy);
    BringUpToDate(card, copy);
    if (is_new) copy.Join(client, NewClient(card));
    const std::uint32_t first_new = copy.client(client).markers_queued;
    edit(copy, client, part.markers);
    for (std::uint32_t marker = first_new; marker != copy.client(client).markers_queued; ++marker) {
      if (part.markers[client][marker % kMostMarkers].collective.ranks > 0) part.has_collectives = true;
    }
    is_done = part.newest.compare_exchange_strong(newest, (((newest / kCopies) + 1) * kCopies) + own);
  }
  return true;
}

Timeline SharedTimelines::Read(std::size_t card) {
  Timeline timeline;
  if (!Map(false)) return timeline;
  CopyNewest(card, timeline);
  BringUpToDate(card, timeline);
  return timeline;
}

std::uint64_t SharedTimelines::TimeUsedBy(std::size_t card, std::string_view container) {
  if (!Map(false)) return 0;
  const auto& names = part_->cards[card].containers;
  const auto* found =
      std::ranges::find_if(names, [&](const auto& name) { return name == HashOfName(container); });
  return found != names.end() ? Read(card).TimeUsedBy(static_cast<std::size_t>(found - names.begin())) : 0;
}

void SharedTimelines::AdvanceVirtualClock(std::uint64_t nanoseconds) {
  if (Map(true)) part_->virtual_time = Now() + nanoseconds;
}

}  // namespace gpuslice::simgpu

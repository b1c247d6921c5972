#include "limiter/control.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "limiter/freestanding/waiting.h"

namespace gpuslice::limiter {
namespace {

constexpr share::ControlLayout kNoControl{};
constinit const share::ControlLayout* control = &kNoControl;
constinit share::ActivityLayout* activity_file = nullptr;
constinit Activity* own_activity = nullptr;  // One for each card.

// The agent has written it out. Reading a mapping past its file's end would kill the program.
void* MapWhole(const char* path, std::size_t size, bool is_writable) {
  const int file = open(path, (is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return nullptr;
  void* mapped = lseek(file, 0, SEEK_END) >= static_cast<off_t>(size)
                     ? mmap(nullptr, size, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, file, 0)
                     : MAP_FAILED;
  close(file);
  return mapped != MAP_FAILED ? mapped : nullptr;
}

}  // namespace

void MapControlFiles(const char* control_path, const char* activity_path) {
  const auto* mapped = static_cast<share::ControlLayout*>(MapWhole(control_path, sizeof *control, false));
  if (mapped == nullptr || mapped->version != share::ControlLayout::kVersion) return;
  control = mapped;
  activity_file = static_cast<share::ActivityLayout*>(MapWhole(activity_path, sizeof *activity_file, true));
  if (activity_file == nullptr) {
    Say("%s is damaged, so this process's GPU time is neither counted nor shared; create the pod again",
        activity_path);
  }
}

void ClaimActivity(std::size_t slot) {
  if (activity_file == nullptr) return;
  const std::size_t cards = TheLimits().count;
  const std::size_t first = share::ActivityLayout::PositionOf(slot, 0, cards);
  own_activity = &activity_file->entries[first];
  for (Activity& entry : std::span(own_activity, cards))
    entry.in_flight = entry.waiting = entry.wanted_bytes = 0;
  std::uint64_t used = activity_file->entries_used;
  while (used < first + cards && !activity_file->entries_used.compare_exchange_weak(used, first + cards)) {
  }
}

const share::ControlLayout& TheControl() { return *control; }

Activity* ActivityOn(Card card) {
  return own_activity != nullptr && card < TheLimits().count ? &own_activity[card] : nullptr;
}

std::uint64_t ShareOn(Card card) {
  const std::uint64_t resized = control->share_bytes;
  return resized != 0 && card < TheLimits().count ? resized : share::ShareOf(TheLimits(), card);
}

void AwaitGrowth(Card card, std::uint64_t bytes) {
  constexpr std::uint64_t kLongestWait = 10 * share::kSecond;
  Activity* own = ActivityOn(card);
  if (own == nullptr) return;
  const std::uint64_t refusals = control->growth_refusals;
  const std::uint64_t deadline = share::Now() + kLongestWait;
  while (ShareOn(card) < bytes && bytes <= control->ceiling_bytes && IsAgentAlive() &&
         share::Now() < deadline &&
         (control->growth_refusals == refusals || bytes < control->refused_bytes)) {
    // Of several threads, the one that wants least is served first.
    if (const std::uint64_t other = own->wanted_bytes; other <= ShareOn(card) || other > bytes)
      own->wanted_bytes = bytes;
    ++own->pulse;
    usleep(10'000);
  }
  own->wanted_bytes.compare_exchange_strong(bytes, 0);
}

// It compares no clock with the agent's, since a container can have a time namespace of its own.
bool IsAgentAlive() {
  static constinit std::atomic<std::uint64_t> last_beat = UINT64_MAX;
  static constinit std::atomic<std::uint64_t> alive_until = 0;
  const std::uint64_t now = share::Now();
  if (const std::uint32_t beat = control->heartbeat; beat != last_beat) {
    alive_until = now + share::kSecond;
    last_beat = beat;
  }
  return now < alive_until;
}

}  // namespace gpuslice::limiter

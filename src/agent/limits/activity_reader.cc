#include "agent/limits/activity_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "limiter/format/control_file.h"

namespace gpuslice::agent {
namespace {

// A CPU limit can hold a process for most of 100 ms.
constexpr std::chrono::milliseconds kLongestPause(200);

}  // namespace

ActivityReader::ActivityReader(const std::filesystem::path& container_folder, std::size_t cards)
    : file_(open((container_folder / share::kActivityFile).c_str(),
                 O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)),
      cards_(cards) {}

ActivityReader::~ActivityReader() {
  if (file_ >= 0) close(file_);
}

std::span<const CardActivity> ActivityReader::Read(Time now) {
  using share::ActivityLayout;
  thread_local const auto kCopy = std::make_unique<ActivityLayout>();
  const auto read_entries = [&](std::size_t count) {
    const std::size_t size = offsetof(ActivityLayout, entries) + (count * sizeof(ActivityLayout::Entry));
    return pread(file_, kCopy.get(), size, 0) == static_cast<ssize_t>(size);
  };
  const std::size_t known = pulses_.size();
  std::ranges::fill(cards_, CardActivity());
  if (!read_entries(known)) return cards_;
  const std::size_t used = std::min<std::uint64_t>(kCopy->entries_used, ActivityLayout::kEntries);
  if (used > known && !read_entries(used)) return cards_;
  pulses_.resize(used);
  for (std::size_t position = 0; position < used; ++position) {
    const ActivityLayout::Entry& entry = kCopy->entries[position];
    CardActivity& card = cards_[position % cards_.size()];
    Pulse& pulse = pulses_[position];
    card.launches += entry.launches;
    card.completions += entry.completions;
    if (std::exchange(pulse.count, entry.pulse) != entry.pulse && position < known)
      pulse.alive_until = now + kLongestPause;
    if (now >= pulse.alive_until) continue;
    card.processes += entry.in_flight > 0 ? 1 : 0;
    card.is_waiting = card.is_waiting || entry.waiting > 0;
  }
  return cards_;
}

}  // namespace gpuslice::agent

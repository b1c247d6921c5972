#include "agent/limits/activity_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "limiter/format/control_file.h"

namespace gpuslice::agent {
namespace {

// A CPU limit can hold a process for most of 100 ms.
constexpr std::chrono::milliseconds kLongestPause(200);

using share::ActivityLayout;

ActivityLayout& ThreadsCopy() {
  thread_local const auto kCopy = std::make_unique<ActivityLayout>();
  return *kCopy;
}

}  // namespace

ActivityReader::ActivityReader(const std::filesystem::path& container_folder, std::size_t cards)
    : file_(open((container_folder / share::kActivityFile).c_str(),
                 O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)),
      cards_(cards) {}

ActivityReader::~ActivityReader() {
  if (file_ >= 0) close(file_);
}

template <class Visit>
void ActivityReader::ForEachEntry(Time now, Visit visit) {
  ActivityLayout& copy = ThreadsCopy();
  const auto read_entries = [&](std::size_t count) {
    const std::size_t size = offsetof(ActivityLayout, entries) + (count * sizeof(ActivityLayout::Entry));
    return pread(file_, &copy, size, 0) == static_cast<ssize_t>(size);
  };
  const std::size_t known = pulses_.size();
  if (!read_entries(known)) return;
  const std::size_t used = std::min<std::uint64_t>(copy.entries_used, ActivityLayout::kEntries);
  if (used > known && !read_entries(used)) return;
  pulses_.resize(used);
  for (std::size_t position = 0; position < used; ++position) {
    const ActivityLayout::Entry& entry = copy.entries[position];
    Pulse& pulse = pulses_[position];
    if (std::exchange(pulse.count, entry.pulse) != entry.pulse && position < known)
      pulse.alive_until = now + kLongestPause;
    visit(position, entry, now < pulse.alive_until);
  }
}

std::span<const CardActivity> ActivityReader::Read(Time now) {
  std::ranges::fill(cards_, CardActivity());
  ForEachEntry(now, [&](std::size_t position, const ActivityLayout::Entry& entry, bool is_alive) {
    CardActivity& card = cards_[position % cards_.size()];
    card.launches += entry.launches;
    card.completions += entry.completions;
    card.processes += is_alive && entry.in_flight > 0 ? 1 : 0;
    card.is_waiting = card.is_waiting || (is_alive && entry.waiting > 0);
  });
  return cards_;
}

std::uint64_t ActivityReader::LeastWanted(Time now, std::uint64_t above) {
  std::uint64_t least = 0;
  ForEachEntry(now, [&](std::size_t /*position*/, const ActivityLayout::Entry& entry, bool is_alive) {
    const std::uint64_t wanted = std::min(entry.wanted_bytes.load(), share::kMostBytes);
    if (is_alive && wanted > above && (least == 0 || wanted < least)) least = wanted;
  });
  return least;
}

}  // namespace gpuslice::agent

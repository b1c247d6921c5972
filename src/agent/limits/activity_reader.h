#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/clock.h"

namespace gpuslice::agent {

// What a container's processes do on one card, by their own word.
struct CardActivity {
  std::uint64_t launches = 0;  // These two only ever change.
  std::uint64_t completions = 0;
  int processes = 0;  // Those with work in flight.
  bool is_waiting = false;
};

// Reads an activity file that its container may have overwritten, cut short or grown. It leaves out the
// processes whose pulse has stood still, or has not been seen to move yet.
class ActivityReader {
 public:
  ActivityReader(const std::filesystem::path& container_folder, std::size_t cards);
  ActivityReader(const ActivityReader&) = delete;
  ActivityReader& operator=(const ActivityReader&) = delete;
  ~ActivityReader();

  // In the order of the limits file. It lasts until the next call.
  std::span<const CardActivity> Read(Time now);

  // The least share above that one that an allocation waits for, or 0.
  std::uint64_t LeastWanted(Time now, std::uint64_t above);

 private:
  struct Pulse {
    std::uint64_t count = 0;
    Time alive_until;
  };

  // Calls `visit` with each entry's position, the entry, and whether its process is alive.
  template <class Visit>
  void ForEachEntry(Time now, Visit visit);

  const int file_;
  std::vector<Pulse> pulses_;  // One for each entry in use.
  std::vector<CardActivity> cards_;
};

}  // namespace gpuslice::agent

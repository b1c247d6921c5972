#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "simgpu/spec.h"
#include "simgpu/timeline.h"

namespace gpuslice::simgpu {

// Every card's timeline, which processes share through the state file. Nothing runs in the background: who
// looks at a timeline first brings it up to the present. A process changes a copy and swaps that in, so none
// ever waits for another, wherever that one is stopped or killed. Its caller keeps threads apart.
class SharedTimelines {
 public:
  // It gets the timeline and this process's number on it, and may be called several times.
  using Edit = std::function<void(Timeline&, std::size_t, Markers&)>;

  // Returns false if the card has too many clients.
  bool Change(std::size_t card, const Edit& edit);

  [[nodiscard]] Timeline Read(std::size_t card);
  // A process belongs to the container that GPUSLICE_SIM_CONTAINER names, or else HOSTNAME.
  [[nodiscard]] std::uint64_t TimeUsedBy(std::size_t card, std::string_view container);

  // Once this is called, time passes for all processes only by further calls.
  void AdvanceVirtualClock(std::uint64_t nanoseconds);

 private:
  struct CardPart;
  struct Part;

  bool Map(bool may_create);
  bool Join(std::size_t card);
  [[nodiscard]] Timeline::Client NewClient(std::size_t card) const;
  [[nodiscard]] std::uint64_t Now() const;
  std::uint64_t CopyNewest(std::size_t card, Timeline& copy) const;
  void BringUpToDate(std::size_t card, Timeline& timeline);

  Part* part_ = nullptr;
  std::array<std::optional<std::size_t>, kMostCards> clients_;
};

}  // namespace gpuslice::simgpu

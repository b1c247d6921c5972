#pragma once

#include <array>
#include <atomic>
#include <cstdint>

// How a simulated card spends its time. Without MPS a card runs one process's kernels at a time, in turns.
// There is no I/O or clock here, and all times are in nanoseconds.
namespace gpuslice::simgpu {

inline constexpr std::size_t kMostClients = 64;  // Processes that launch kernels on one card.

// Makes a kernel spin until each rank of its group has started its kernel of the same round.
struct Collective {
  static constexpr std::uint32_t kMostGroups = 16;
  static constexpr std::uint32_t kMostRanks = 16;

  std::uint32_t group = 0;
  std::uint32_t rank = 0;
  std::uint32_t ranks = 0;  // 0 for an ordinary kernel.
  std::uint32_t round = 0;  // From 1.
};

// How far each rank has come. All cards share it.
struct Arrivals {
  struct Rank {
    std::atomic<std::uint64_t> time;
    std::atomic<std::uint32_t> round;
  };
  std::array<std::array<Rank, Collective::kMostRanks>, Collective::kMostGroups> groups;
};

// A place in a client's queue: the start of a collective, or else an event whose time is wanted.
struct Marker {
  std::uint64_t position = 0;
  Collective collective;
  std::atomic<std::uint64_t> reached_at;
};
inline constexpr std::uint32_t kMostMarkers = 128;  // That one client can have queued.
using Markers = std::array<std::array<Marker, kMostMarkers>, kMostClients>;

// All zeroes is an idle card. It can be copied as bytes.
class Timeline {
 public:
  static constexpr std::uint64_t kSamplePeriod = 166'666'667;  // NVML's shortest.

  // A process. Its kernels run in the order of their launches, whichever streams they are on, so its queue
  // is one stretch of time.
  struct Client {
    std::uint64_t queued = 0;
    std::uint64_t done = 0;
    std::uint32_t markers_queued = 0;
    std::uint32_t markers_done = 0;
    std::uint32_t container = 0;  // Whose time it counts as, below kMostClients.
    std::uint32_t turn = 2'000'000;
    std::uint32_t switch_cost = 25'000;  // Before each of its turns that follows another client's.

    [[nodiscard]] bool HasWork() const { return done < queued; }
    [[nodiscard]] bool HasRoomForMarker() const { return markers_queued - markers_done < kMostMarkers; }
  };

  // In place of the earlier client of that number, whose work is dropped.
  void Join(std::size_t client, const Client& settings);
  void DropWork(std::size_t client);

  void Launch(std::size_t client, std::uint64_t length) { clients_[client].queued += length; }
  // At the end of the client's queue, which must have room. A collective's kernel is launched next.
  Marker& Mark(std::size_t client, const Collective& collective, Markers& markers);

  // Running a copy for the same span has the same effect on `markers` and `arrivals`.
  void RunUntil(std::uint64_t end, Markers& markers, Arrivals& arrivals);

  [[nodiscard]] std::uint64_t now() const { return now_; }
  [[nodiscard]] std::size_t clients() const { return clients_in_use_; }
  [[nodiscard]] const Client& client(std::size_t number) const { return clients_[number]; }
  // Spinning counts. Switching does not.
  [[nodiscard]] std::uint64_t TimeUsedBy(std::size_t container) const { return used_[container]; }
  // In the last sample period that has ended.
  [[nodiscard]] unsigned BusyPercent() const;

 private:
  bool BeginTurn();
  std::uint64_t RunClient(std::uint64_t most, Markers& markers, Arrivals& arrivals);
  void PassEvents(std::size_t client, Markers& markers);
  void Elapse(std::uint64_t length, bool is_busy);

  std::uint64_t now_ = 0;
  std::uint64_t turn_left_ = 0;
  std::uint64_t switch_left_ = 0;
  std::size_t running_ = 0;
  std::size_t clients_in_use_ = 0;
  std::uint64_t busy_in_period_ = 0;
  std::uint64_t busy_in_last_period_ = 0;
  std::array<Client, kMostClients> clients_{};
  std::array<std::uint64_t, kMostClients> used_{};
};

}  // namespace gpuslice::simgpu

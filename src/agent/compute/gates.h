#pragma once

#include <map>
#include <mutex>

#include "agent/compute/fair_share.h"
#include "agent/limits/activity_reader.h"
#include "agent/limits/control_file.h"
#include "base/threads.h"
#include "model/request.h"

namespace gpuslice::agent {

// Works the gates of a node's containers through their files. A container that has its cards to itself runs
// untouched. While two have been active on one card, a thread of its own looks at those every millisecond.
// Use it from one thread. Its end opens every gate.
class Gates {
 public:
  struct Terms {
    std::string pod;
    Enforcement mode = Enforcement::kObserve;
    std::int64_t percent = 0;
    bool is_critical = false;

    friend bool operator==(const Terms&, const Terms&) = default;
  };

  // What one container has done on one card, since this has known it.
  struct Use {
    share::ControlLayout::Card* stored = nullptr;
    std::uint64_t launches = 0;  // As in its activity file.
    bool is_followed = false;    // The end of its launches is seen too.
    bool has_work = false;
    double sampled_seconds = 0;  // Its card was contended for this long,
    double busy_seconds = 0;     // and it had this much of that.
  };

  Gates();
  Gates(const Gates&) = delete;
  Gates& operator=(const Gates&) = delete;
  ~Gates();

  // By each container's folder, in place of the last. It leaves out a container with no control file.
  void Set(const std::map<std::string, Terms>& containers);
  [[nodiscard]] bool Has(const std::string& folder) const { return containers_.contains(folder); }

  // Call it ten times a second.
  void Tick();

  // None for a container that it does not have, or whose gate is off. It lasts until the next Set.
  [[nodiscard]] std::optional<Use> UseOf(const std::string& folder, const std::string& card) const;

 private:
  struct Container;
  struct CardTotals;

  std::unique_ptr<Container> Open(const std::string& folder);
  void DivideUnbookedCompute();
  [[nodiscard]] std::vector<CardTotals> Totals(Time now) const;
  void Sample(const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Container>> containers_;
  std::map<share::Uuid, std::size_t> card_numbers_;
  std::vector<double> sampled_seconds_;  // By card.
  std::vector<Container*> contended_;
  std::optional<Thread> sampler_;
};

}  // namespace gpuslice::agent

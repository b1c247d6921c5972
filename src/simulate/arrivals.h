#pragma once

#include "simulate/workload/workload.h"

// The order in which pods come and go. It never depends on where they are placed, so every policy meets the
// same one.
namespace gpuslice::simulate {

enum class Protocol : std::uint8_t {
  kFileOrder,  // Each pod once. One with a deletion time leaves when an arrival's creation time reaches it.
  kShuffled,   // As in the FGD paper (see fgd.h): shuffled, then drawn at random, while the demand stays
               // within 130%.
  kChurn,      // The same to 500%, while random pods leave, placed or not, to keep the live demand at 100%.
};

// With churn, the mean is taken from here on.
inline constexpr double kSettledPercent = 300;

struct Arrival {
  std::size_t job = 0;
  std::size_t copy = 0;                     // How often the job has come before.
  std::vector<std::size_t> leaving_before;  // Positions of earlier arrivals.
  double demand_percent = 0;  // Of the cards' memory, by the running pods and all arrivals up to this one.
};

// The memory of all the cards.
Bytes CapacityOf(const Workload& workload);

Result<std::vector<Arrival>> ArrivalsOf(const Workload& workload, Protocol protocol, unsigned seed);

}  // namespace gpuslice::simulate

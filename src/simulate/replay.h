#pragma once

#include <functional>

#include "model/snapshot.h"
#include "simulate/arrivals.h"

namespace gpuslice::simulate {

struct Rules {
  std::string policy;  // One that IsPolicy accepts.
  // Whether the policy places pods that ask for no GPU too. Else kube-scheduler does, on its own.
  bool steers_other_pods = true;
  unsigned seed = 0;  // Of the order in which a baseline takes equal nodes.
  bool defragments = false;
  bool stops_at_failure = false;  // At the first pod that is refused or evicted.
};

// One of the scheduler's or a baseline, in lower case.
bool IsPolicy(const std::string& name);

struct Run {
  struct Placed {
    std::string pod;
    std::string node;
    std::vector<int> cards;  // Their indexes.
  };

  struct Moved {
    std::string waiting;  // The pod that it makes room for.
    Placed to;
  };

  std::vector<Placed> placed;  // Each pod where it went first.
  std::vector<Moved> moves;
  std::vector<std::string> refused;
  std::vector<std::string> evicted;       // For a more important pod, or a team that took its quota back.
  std::string first_refusal;              // Why the first that was refused fitted no node.
  double start_percent = 0;               // Of the cards' memory that is booked, before the first arrival
  std::vector<double> allocated_percent;  // and after each.
};

// The workload's nodes with their running pods.
Snapshot StartOf(const Workload& workload);

// Offers each arrival once to the nodes, on a fork of `start`, with the scheduler's own NodeFilter. It plays
// kube-scheduler's part itself. `progress` is told the number of arrivals done.
Run Replay(const Workload& workload, const Snapshot& start, const std::vector<Arrival>& arrivals,
           const Rules& rules, const std::function<void(std::size_t)>& progress);

}  // namespace gpuslice::simulate

#pragma once

#include "simulate/replay.h"

// Which nodes to buy so that all the pods run.
namespace gpuslice::simulate {

enum class Goal : std::uint8_t { kPrice, kNodes };  // What to make least. The other breaks ties.

struct Fleet {
  struct Entry {
    std::string type;
    std::size_t count = 0;
    std::size_t cards = 0;  // These two are of one node.
    std::optional<double> price;
  };

  Goal goal = Goal::kPrice;
  std::vector<Entry> entries;  // The types of which it has any.
  bool is_proven = false;      // Every better fleet was ruled out. Else the search ran out of work first.
  std::vector<std::string> left_out;  // The pods that no node would hold even alone.
};

// Finds the best fleet of the workload's types of node with which a replay in the order of the file refuses
// and evicts no pod, and adds it to the workload's machines. `progress` is told the part of the work that is
// done.
Result<Fleet> AddBestFleet(Workload& workload, Goal goal, Rules rules,
                           const std::function<void(double)>& progress);

}  // namespace gpuslice::simulate

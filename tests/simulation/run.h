#pragma once

#include <map>
#include <string>

namespace gpuslice::simulation {

struct Outcome {
  std::string broken_promise;  // Empty if all held.
  std::size_t digest = 0;      // Of the whole story.
  long steps = 0;
  std::map<std::string, long> faults;  // By kind.
};

// Builds a small cluster, lets pods and faults loose on it, and goes on until nothing is owed. The seed
// decides all.
Outcome Run(std::uint64_t seed, bool prints_story);

}  // namespace gpuslice::simulation

#include <fmt/format.h>

#include <iostream>

#include "base/flags.h"
#include "base/log.h"
#include "simulation/run.h"

int main(int argc, char** argv) {
  int first = 1;
  int seeds = 1;
  int most_failures = 10;
  gpuslice::Flags flags("simulation",
                        "Runs the scheduler and the agent through random faults, and checks their promises.");
  flags.Number("--seed", first, 0, 1 << 30, "The first seed. One seed alone prints its whole story.");
  flags.Number("--seeds", seeds, 1, 1 << 30, "How many to run.");
  flags.Number("--most-failures", most_failures, 1, 1 << 30, "Stop after this many.");
  if (const auto status = flags.Parse(argc, argv)) return *status;
  if (!gpuslice::log::Start(seeds == 1 ? "info" : "error")) return 2;

  gpuslice::simulation::Outcome all;
  int failures = 0;
  int seed = first;
  for (; seed - first < seeds && failures < most_failures; ++seed) {
    const auto outcome = gpuslice::simulation::Run(static_cast<std::uint64_t>(seed), seeds == 1);
    all.steps += outcome.steps;
    all.digest = (all.digest * 31) + outcome.digest;
    for (const auto& [kind, count] : outcome.faults) all.faults[kind] += count;
    if (outcome.broken_promise.empty()) continue;
    ++failures;
    std::cout << fmt::format("seed {} breaks promise {}\n", seed, outcome.broken_promise) << std::flush;
  }
  for (const auto& [kind, count] : all.faults) std::cout << fmt::format("{:9} {}\n", count, kind);
  std::cout << fmt::format("{} seeds, {} steps, digest {:016x}, {} failed\n", seed - first, all.steps,
                           all.digest, failures);
  if (failures > 0 && seeds > 1) std::cout << "To see one again: ./dev test faults --seed N\n";
  return failures > 0 ? 1 : 0;
}

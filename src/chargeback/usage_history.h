#pragma once

#include <map>

#include "kube/client.h"

// What was booked and used over a period, by Prometheus's record of the agents' metrics.
namespace gpuslice::chargeback {

// Times are in seconds of Unix time.
struct Question {
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::int64_t step =
      60;             // Each sample stands for this long before it. The period is a whole number of steps.
  std::string label;  // Of the pods, to group by in place of their namespace.
  bool uses_rules = false;  // It reads the recording rules' series, which have no pods.
};

struct Hours {
  double booked_gibibytes = 0;
  double used_gibibytes = 0;
  double booked_cards = 0;  // A share counts as its part of the card's memory.
  double busy_cards = 0;
};

struct History {
  std::map<std::pair<std::string, std::string>, Hours> rows;  // By group and model.
  std::vector<std::pair<std::int64_t, std::int64_t>> gaps;    // When no agent was recorded.
  std::map<std::string, std::int64_t> silent_nodes;  // For how many seconds each one's agent was not.
};

Result<History> ReadHistory(kube::Client& prometheus, const Question& question);

// One sentence for each thing that the figures lack.
std::vector<std::string> GapsOf(const History& history, const Question& question);

}  // namespace gpuslice::chargeback

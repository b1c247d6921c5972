#pragma once

#include <functional>

#include "cli/cluster.h"

namespace gpuslice::cli {

inline constexpr const char* kCordonDescription = "Closes a card to new pods. Those on it stay.";
inline constexpr const char* kUncordonDescription =
    "Opens a card that is cordoned, or that waits for a reset.";

struct CordonOptions {
  std::string node;
  std::vector<std::string> cards;
  std::string reason;
};

void AddCordonFlags(Flags& flags, CordonOptions& options);
void AddUncordonFlags(Flags& flags, CordonOptions& options);

int RunCordon(const ClusterChoice& cluster, const CordonOptions& options);
int RunUncordon(const ClusterChoice& cluster, const CordonOptions& options);

struct NamedCards {
  Node node;
  std::vector<std::size_t> cards;  // Positions in its cards.
};

// A line for each, which ends in `done`.
void PrintCards(const NamedCards& named, std::string_view done);

// Cordons the cards and then runs `next`. It returns the exit status of `command`.
int WithCordon(const ClusterChoice& cluster, const CordonOptions& options, const std::string& command,
               const std::function<Result<>(kube::Client&, const NamedCards&)>& next);

}  // namespace gpuslice::cli

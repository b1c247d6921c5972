#pragma once

#include <expected>
#include <optional>

#include "placement/policy.h"
#include "placement/refusal.h"
#include "placement/search.h"

// Does a pod fit a node, on which cards, and why not. Nothing here books, and all is safe from any thread.
namespace gpuslice {

struct Fit {
  Placement placement;
  Loads charge;
  double cost = 0;  // The policy's, to compare with the same pod's on other nodes.
};

// Judges the cards alone. Memory is never pooled, so a node with enough in total may refuse.
// Ties go to the first card.
std::expected<Fit, Refusal> Place(const Request& request, const Node& node, const Loads& booked,
                                  const Policy& policy, SearchBudget& budget);

// Whether every card that `charge` uses is healthy and has room for it.
bool FitsAsPlaced(const Node& node, const Loads& booked, const Loads& charge);

}  // namespace gpuslice

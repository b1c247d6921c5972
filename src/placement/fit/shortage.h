#pragma once

#include <optional>

#include "placement/fit/refusal.h"
#include "placement/fit/search.h"

// What a node lacks for a request, with the figures.
namespace gpuslice {

// Why this group, with `loads` on each card, does not fit even with the rest of its pod left out. The first
// test that too few cards pass is the cause, so one that waiting cannot cure is named before one that it can.
std::optional<Refusal> RefuseAlone(const SearchInput& input, const ContainerGroup& group, const Loads& loads,
                                   const Loads& booked);

// For a container that too few of a node's cards suit: see model/isolation.h.
Refusal WhyUnsuited(const ContainerRequest& container);

// Why no cards of the node meet the request's rules on links, and why none that have room do. `loads` has
// each group's on each card.
std::optional<Refusal> WhyNeverLinked(const SearchInput& input);
std::optional<Refusal> WhyNotLinkedNow(const SearchInput& input, const std::vector<Loads>& loads,
                                       const Loads& booked);

// For groups that each fit alone: what to say if they do not fit together, and whether the totals already
// show that.
struct Totals {
  Refusal refusal;
  bool too_little = false;
};
Totals CompareTotals(const SearchInput& input, const Loads& booked);

}  // namespace gpuslice

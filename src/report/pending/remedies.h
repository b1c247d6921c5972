#pragma once

#include <span>

#include "model/snapshot.h"

// What would let a pod start, where a node's own refusal does not say. Each cause continues the sentence of
// what the pod lacks.
namespace gpuslice::report {

// For the first of these nodes, by name, that would take the pod if its closed cards were opened.
std::optional<Advice> AdviceOnClosedCards(const Pod& pod, const std::optional<Allowance>& allowance,
                                          std::span<const NodeInfo* const> nodes);

// For nodes that have room, and are cordoned. There is at least one.
Advice AdviceOnCordonedNodes(std::span<const NodeInfo* const> nodes);

// For a pod that would fit none of these crowded nodes even if all their pods ended.
std::optional<Advice> AdviceIfWaitingIsInVain(const Pod& pod, std::span<const NodeInfo* const> nodes);

}  // namespace gpuslice::report

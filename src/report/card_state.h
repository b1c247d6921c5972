#pragma once

#include <cstdint>
#include <string>

#include "model/node.h"

namespace gpuslice::report {

// The first that holds.
enum class CardState : std::uint8_t {
  kOffline,  // The kubelet offers none of its node's cards.
  kUnhealthy,
  kOverbooked,
  kCordoned,
  kClosed,  // By gpushare's ConfigMap, or while it is handed over to another plugin.
  kNodeCordoned,
  kHealthy,
};

CardState StateOf(const Node& node, const Card& card, Bytes booked);

std::string ToString(CardState state);

// The JSON member `health`, in which a cordoned card is "closed", and "cordoned" means its node.
std::string HealthOf(CardState state);

}  // namespace gpuslice::report

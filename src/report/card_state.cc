#include "report/card_state.h"

#include <array>
#include <utility>

namespace gpuslice::report {

CardState StateOf(const Node& node, const Card& card, Bytes booked) {
  if (!IsServing(node)) return CardState::kOffline;
  if (!card.healthy) return CardState::kUnhealthy;
  if (booked > card.size) return CardState::kOverbooked;
  if (card.cordoned) return CardState::kCordoned;
  if (!TakesPods(card)) return CardState::kClosed;
  return node.cordoned ? CardState::kNodeCordoned : CardState::kHealthy;
}

std::string ToString(CardState state) {
  constexpr std::array kNames = {"offline", "unhealthy",     "overbooked", "cordoned",
                                 "closed",  "node-cordoned", "healthy"};
  return kNames[std::to_underlying(state)];
}

std::string HealthOf(CardState state) {
  if (state == CardState::kCordoned) return "closed";
  return state == CardState::kNodeCordoned ? "cordoned" : ToString(state);
}

}  // namespace gpuslice::report

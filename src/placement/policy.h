#pragma once

#include "model/charge.h"

namespace gpuslice {

// Which of the places that fit is best. A lower cost is better. A policy never decides whether a pod fits.
class Policy {
 public:
  Policy() = default;
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;
  virtual ~Policy() = default;

  // Of adding `added` to a card that has `booked`.
  [[nodiscard]] virtual double CardCost(const Card& card, Load booked, Load added) const = 0;
  // Of adding a whole pod's `charge` to a node that has `booked`.
  [[nodiscard]] virtual double NodeCost(const Node& node, const Loads& booked, const Loads& charge) const = 0;
};

// Leaves the least memory to spare on the cards that the pod uses, which keeps large gaps for large pods.
// Among equals it prefers the node with less free memory in all.
const Policy& TightestFit();

// The cluster's policy, except where the pod asks to pack or to spread.
class PodsChoice final : public Policy {
 public:
  PodsChoice(const Request& request, const Policy& otherwise) : request_(request), otherwise_(otherwise) {}

  [[nodiscard]] double CardCost(const Card& card, Load booked, Load added) const override;
  [[nodiscard]] double NodeCost(const Node& node, const Loads& booked, const Loads& charge) const override;

 private:
  const Request& request_;
  const Policy& otherwise_;
};

}  // namespace gpuslice

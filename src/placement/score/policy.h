#pragma once

#include <memory>

#include "model/ledger.h"

namespace gpuslice {

// A policy's costs for one request on the nodes of one node class. A lower cost is better.
class Scorer {
 public:
  Scorer() = default;
  Scorer(const Scorer&) = delete;
  Scorer& operator=(const Scorer&) = delete;
  virtual ~Scorer() = default;

  // Of adding `added` to one card, to compare with the node's other cards.
  [[nodiscard]] virtual double CardCost(const Occupancy& occupancy, std::size_t card, Load added) const = 0;
  // Of adding the whole pod with this charge, to compare with other nodes of any node class.
  [[nodiscard]] virtual double NodeCost(const Occupancy& occupancy, const Loads& charge) const = 0;
  // Whether a pod that leaves gives its NodeCost back, so that the costs of moves can be added up.
  [[nodiscard]] virtual bool HasAdditiveCosts() const { return false; }
};

// Which of the places that fit is best. A policy never decides whether a pod fits.
class Policy {
 public:
  Policy() = default;
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;
  virtual ~Policy() = default;

  // Tells it what has come and gone in the ledger since the last call.
  virtual void Learn(const Turnover& /*turnover*/, const Snapshot& /*cluster*/) {}

  // `node` has cards. The scorer must not outlive the arguments, or the next Learn.
  [[nodiscard]] virtual std::unique_ptr<Scorer> For(const Request& request, const Node& node) const = 0;

  // One that chooses as this one does now, for use on another thread. It must not be told to learn.
  [[nodiscard]] virtual std::unique_ptr<Policy> Copy() const = 0;
};

// The policy of a scorer that learns nothing, and is made from the request and the node.
template <class FixedScorer>
class FixedPolicy final : public Policy {
 public:
  [[nodiscard]] std::unique_ptr<Scorer> For(const Request& request, const Node& node) const override {
    return std::make_unique<FixedScorer>(request, node);
  }
  [[nodiscard]] std::unique_ptr<Policy> Copy() const override { return std::make_unique<FixedPolicy>(); }
};

inline double Mebibytes(Bytes size) { return static_cast<double>(size.count()) / (1 << 20); }

}  // namespace gpuslice

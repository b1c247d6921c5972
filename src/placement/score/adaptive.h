#pragma once

#include "placement/score/node_worth.h"
#include "placement/score/policy.h"

namespace gpuslice {

// Puts a pod where the node loses the least worth, as the pods seen so far value it.
class Adaptive final : public Policy {
 public:
  void Learn(const Turnover& turnover, const Snapshot& cluster) override;
  [[nodiscard]] std::unique_ptr<Scorer> For(const Request& request, const Node& node) const override;
  [[nodiscard]] std::unique_ptr<Policy> Copy() const override;

 private:
  Demand demand_;
  DemandModel model_;
  Prices prices_;
  double leaving_ = 0;  // Departures for each arrival, lately.
  // Working the tables out takes milliseconds, so each waits for a number of changes.
  std::size_t arrivals_since_model_ = 0;
  std::size_t changes_since_prices_ = 0;
  std::uint64_t node_class_changes_ = 0;
  std::size_t nodes_ = 0;
};

}  // namespace gpuslice

#include "placement/score/adaptive.h"

#include <cmath>

#include "placement/score/policies.h"

namespace gpuslice {
namespace {

class LeastLoss final : public Scorer {
 public:
  LeastLoss(const Request& request, const Node& node, const DemandModel& model, const Prices& prices)
      : host_(request.host), node_(node), worth_(node, model, prices) {}

  [[nodiscard]] double CardCost(const Occupancy& occupancy, std::size_t card, Load added) const override {
    const Load booked = occupancy.booked[card];
    const double tightest_among_equals = Mebibytes(node_.cards[card].size - booked.memory) / 1000;
    return worth_.OfCard(card, booked) - worth_.OfCard(card, booked + added) + tightest_among_equals;
  }

  [[nodiscard]] double NodeCost(const Occupancy& occupancy, const Loads& charge) const override {
    return worth_.Loss(occupancy, charge, host_);
  }

  [[nodiscard]] bool HasAdditiveCosts() const override { return true; }

 private:
  Host host_;
  const Node& node_;
  NodeWorth worth_;
};

}  // namespace

void Adaptive::Learn(const Turnover& turnover, const Snapshot& cluster) {
  constexpr double kLately = 200;  // Arrivals.
  constexpr std::size_t kMostArrivalsBetweenModels = 500;
  for (const Pod* pod : turnover.arrived) demand_.Observe(pod->request);
  const std::size_t arrivals = turnover.arrived.size();
  leaving_ = std::min(
      (leaving_ * std::pow(1 - (1 / kLately), arrivals)) + (static_cast<double>(turnover.left) / kLately),
      2.0);
  arrivals_since_model_ += arrivals;
  changes_since_prices_ += arrivals + turnover.left;

  const std::size_t nodes = cluster.NodeCount();
  const bool nodes_differ = node_class_changes_ != cluster.NodeClassChanges() ||
                            8 * std::max(nodes, nodes_) > 9 * std::min(nodes, nodes_);
  const bool model_due =
      nodes_differ || arrivals_since_model_ > std::min(demand_.size() / 5, kMostArrivalsBetweenModels);
  if (model_due) {
    model_ = ModelDemand(demand_, cluster);
    node_class_changes_ = cluster.NodeClassChanges();
    nodes_ = nodes;
    arrivals_since_model_ = 0;
  }
  if (model_due || changes_since_prices_ > nodes / 8) {
    prices_ = PricesIn(cluster, model_, std::min(leaving_, 1.0));
    changes_since_prices_ = 0;
  }
}

std::unique_ptr<Scorer> Adaptive::For(const Request& request, const Node& node) const {
  if (model_.kinds.empty()) return TightestFit().For(request, node);
  return std::make_unique<LeastLoss>(request, node, model_, prices_);
}

std::unique_ptr<Policy> Adaptive::Copy() const {
  auto copy = std::make_unique<Adaptive>();
  copy->model_ = model_;
  copy->prices_ = prices_;
  return copy;
}

}  // namespace gpuslice

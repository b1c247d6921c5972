#include "placement/score/adaptive.h"

#include <cmath>

#include "placement/score/policies.h"

namespace gpuslice {
namespace {

class LeastLoss final : public Appraiser {
 public:
  LeastLoss(const Request& request, const Node& node, const Lessons& lessons, const Prices& prices)
      : host_(request.host), node_(node), worth_(node, lessons, prices) {}

  [[nodiscard]] double CardCost(const Room& room, std::size_t card, Load added) const override {
    const Load booked = room.booked[card];
    const double tightest_among_equals = Mebibytes(node_.cards[card].size - booked.memory) / 1000;
    return worth_.OfCard(card, booked) - worth_.OfCard(card, booked + added) + tightest_among_equals;
  }

  [[nodiscard]] double NodeCost(const Room& room, const Loads& charge) const override {
    return worth_.Loss(room, charge, host_);
  }

 private:
  Host host_;
  const Node& node_;
  NodeWorth worth_;
};

}  // namespace

void Adaptive::Learn(const Ledger::Turnover& turnover, const Ledger& ledger) {
  constexpr double kLately = 200;  // Arrivals.
  constexpr std::size_t kMostArrivalsBetweenLessons = 500;
  for (const Pod* pod : turnover.arrived) demand_.Observe(pod->request);
  const std::size_t arrivals = turnover.arrived.size();
  leaving_ = std::min(
      (leaving_ * std::pow(1 - (1 / kLately), arrivals)) + (static_cast<double>(turnover.left) / kLately),
      2.0);
  arrivals_since_lessons_ += arrivals;
  changes_since_prices_ += arrivals + turnover.left;

  const std::size_t nodes = ledger.NodeCount();
  const bool nodes_differ =
      make_changes_ != ledger.MakeChanges() || 8 * std::max(nodes, nodes_) > 9 * std::min(nodes, nodes_);
  const bool lessons_due =
      nodes_differ || arrivals_since_lessons_ > std::min(demand_.size() / 5, kMostArrivalsBetweenLessons);
  if (lessons_due) {
    lessons_ = LessonsFrom(demand_, ledger);
    make_changes_ = ledger.MakeChanges();
    nodes_ = nodes;
    arrivals_since_lessons_ = 0;
  }
  if (lessons_due || changes_since_prices_ > nodes / 8) {
    prices_ = PricesIn(ledger, lessons_, std::min(leaving_, 1.0));
    changes_since_prices_ = 0;
  }
}

std::unique_ptr<Appraiser> Adaptive::For(const Request& request, const Node& node) const {
  if (lessons_.kinds.empty()) return TightestFit().For(request, node);
  return std::make_unique<LeastLoss>(request, node, lessons_, prices_);
}

}  // namespace gpuslice

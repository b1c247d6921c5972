#include "simulate/baselines.h"

#include <cmath>

#include "placement/score/policies.h"
#include "simulate/fgd.h"

namespace gpuslice::simulate {
namespace {

// The parts of the node's CPU and of its memory that would be free.
std::pair<double, double> FreeParts(const Occupancy& occupancy, Host asked) {
  const Host left = occupancy.free - asked;
  const auto part = [](std::int64_t some, std::int64_t all) {
    return all > 0 ? static_cast<double>(some) / static_cast<double>(all) : 0;
  };
  return {part(left.millicores, occupancy.allocatable.millicores),
          part(left.memory.count(), occupancy.allocatable.memory.count())};
}

// It chooses the node, and then takes the tightest card.
class NodeFirst : public Scorer {
 public:
  NodeFirst(const Request& request, const Node& node)
      : host_(request.host), node_(node), tightest_(TightestFit().For(request, node)) {}

  [[nodiscard]] double CardCost(const Occupancy& occupancy, std::size_t card, Load added) const final {
    return tightest_->CardCost(occupancy, card, added);
  }

 protected:
  [[nodiscard]] Host host() const { return host_; }
  [[nodiscard]] const Node& node() const { return node_; }

 private:
  Host host_;
  const Node& node_;
  std::unique_ptr<Scorer> tightest_;
};

// As in the FGD paper (see fgd.h): the least CPU and GPU left, against 128 cores and 8 cards, in 100 steps.
class BestFit final : public NodeFirst {
 public:
  using NodeFirst::NodeFirst;

  [[nodiscard]] double NodeCost(const Occupancy& occupancy, const Loads& charge) const override {
    double cards = 0;
    for (std::size_t card = 0; card < charge.size(); ++card) {
      cards += FreePart(node().cards[card], occupancy.booked[card] + charge[card]);
    }
    const auto millicores = static_cast<double>((occupancy.free - host()).millicores);
    return -std::floor(100 * (1 - (((millicores / 128'000) + (cards / 8)) / 2)));
  }
};

// gpushare ranks no nodes, which leaves kube-scheduler's choice of the least allocated.
class Gpushare final : public NodeFirst {
 public:
  using NodeFirst::NodeFirst;

  [[nodiscard]] double NodeCost(const Occupancy& occupancy, const Loads& /*charge*/) const override {
    const auto [cpu, memory] = FreeParts(occupancy, host());
    return -(cpu + memory);
  }
};

}  // namespace

std::unique_ptr<Policy> BaselineNamed(std::string_view name, const std::vector<Job>& jobs) {
  if (name == "fgd") return FragmentationGradientDescent(jobs);
  if (name == "bestfit") return std::make_unique<FixedPolicy<BestFit>>();
  if (name == "gpushare") return std::make_unique<FixedPolicy<Gpushare>>();
  return nullptr;
}

double StockCost(const Occupancy& occupancy, Host asked) {
  const auto [cpu, memory] = FreeParts(occupancy, asked);
  return -std::floor(50 * (cpu + memory)) - std::floor(100 - (50 * std::abs(cpu - memory)));
}

}  // namespace gpuslice::simulate

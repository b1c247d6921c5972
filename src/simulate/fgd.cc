#include "simulate/fgd.h"

#include <cmath>

#include "placement/score/card_worth.h"
#include "placement/score/demand.h"

namespace gpuslice::simulate {
namespace {

// The most frequent shapes, memory aside, that cover 95% of the pods. Their weights add up to 1.
std::vector<CountedShape> TypicalShapes(const std::vector<Job>& jobs) {
  constexpr std::size_t kMostShapes = 1000;  // Its time goes with their number. The trace has under 200.
  std::map<Shape, double> counts;
  for (const Job& job : jobs) {
    Shape shape{.cards = 0, .host = {.millicores = job.request->host.millicores}};
    if (!job.request->containers.empty()) {
      shape.cards = job.request->containers.back().cards;
      shape.memory = job.request->containers.back().memory;
      shape.models = job.request->selectors;
    }
    ++counts[shape];
  }
  std::vector<CountedShape> shapes;
  shapes.reserve(counts.size());
  for (const auto& [shape, count] : counts) shapes.push_back({.shape = shape, .weight = count});
  std::ranges::stable_sort(shapes, std::greater(), &CountedShape::weight);
  double covered = 0;
  std::size_t kept = 0;
  while (kept < kMostShapes && covered < 0.95 * static_cast<double>(jobs.size()))
    covered += shapes[kept++].weight;
  shapes.resize(kept);
  for (CountedShape& shape : shapes) shape.weight /= covered;
  return shapes;
}

// A typical GPU pod on one node class, whose cards are taken to be like its first.
struct Typical {
  std::size_t steps = 0;
  std::size_t cards = 0;
  std::int64_t millicores = 0;
  double weight = 0;
};

class Descent final : public Scorer {
 public:
  // `typicals` go by rising steps.
  Descent(const Request& request, const Node& node, const std::vector<Typical>& typicals)
      : host_(request.host), node_(node), typicals_(typicals) {}

  [[nodiscard]] double CardCost(const Occupancy& occupancy, std::size_t card, Load added) const override {
    Loads after = occupancy.booked;
    after[card] = after[card] + added;
    return Fragments(after, occupancy.free - host_);
  }

  [[nodiscard]] double NodeCost(const Occupancy& occupancy, const Loads& charge) const override {
    Loads after = occupancy.booked;
    AddTo(after, charge);
    const double gain =
        Fragments(occupancy.booked, occupancy.free) - Fragments(after, occupancy.free - host_);
    return -std::floor(100 / (1 + std::exp(-gain / kSteps)));
  }

 private:
  // The free steps that a typical pod could not use: all if it does not fit, else those on cards too full.
  [[nodiscard]] double Fragments(const Loads& booked, Host host) const {
    absl::InlinedVector<std::size_t, 8> free;
    std::size_t all = 0;
    for (std::size_t card = 0; card < booked.size(); ++card) {
      all += free.emplace_back(StepsIn(FreePart(node_.cards[card], booked[card])));
    }
    std::ranges::sort(free);
    double usable = 0;
    std::size_t too_full = 0;
    std::size_t on_the_others = all;
    for (const Typical& typical : typicals_) {
      for (; too_full < free.size() && free[too_full] < typical.steps; ++too_full)
        on_the_others -= free[too_full];
      if (typical.millicores <= host.millicores && too_full + typical.cards <= free.size()) {
        usable += typical.weight * static_cast<double>(on_the_others);
      }
    }
    // Rounded, or the last bit of a sum would decide between two scores.
    return std::round((static_cast<double>(all) - usable) * 1e6) / 1e6;
  }

  Host host_;
  const Node& node_;
  const std::vector<Typical>& typicals_;
};

class Fgd final : public Policy {
 public:
  explicit Fgd(const std::vector<Job>& jobs) : shapes_(TypicalShapes(jobs)) {}

  [[nodiscard]] std::unique_ptr<Scorer> For(const Request& request, const Node& node) const override {
    const auto [entry, is_new] = by_class_.try_emplace(&node);
    if (is_new) entry->second = TypicalsOn(node);
    return std::make_unique<Descent>(request, node, entry->second);
  }

  [[nodiscard]] std::unique_ptr<Policy> Copy() const override {
    auto copy = std::make_unique<Fgd>(std::vector<Job>());
    copy->shapes_ = shapes_;
    return copy;
  }

 private:
  [[nodiscard]] std::vector<Typical> TypicalsOn(const Node& node) const {
    const Card& card = node.cards.front();
    std::vector<Typical> typicals;
    for (const auto& [shape, weight] : shapes_) {
      const Bytes memory = Resolve(shape.memory, card.size, node.units);
      if (shape.cards == 0 || memory > card.size || !Allow(shape.models, card)) continue;
      typicals.push_back({.steps = StepsIn(1 - FreePart(card, {.memory = memory})),
                          .cards = shape.cards,
                          .millicores = shape.host.millicores,
                          .weight = weight});
    }
    std::ranges::stable_sort(typicals, {}, &Typical::steps);
    return typicals;
  }

  std::vector<CountedShape> shapes_;
  mutable std::map<const Node*, std::vector<Typical>> by_class_;
};

}  // namespace

std::unique_ptr<Policy> FragmentationGradientDescent(const std::vector<Job>& jobs) {
  return std::make_unique<Fgd>(jobs);
}

}  // namespace gpuslice::simulate

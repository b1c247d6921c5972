#include "placement/score/demand_model.h"

#include <ranges>

#include "placement/score/downsample.h"
#include "placement/score/policy.h"

namespace gpuslice {
namespace {

constexpr std::size_t kMostKinds = 32;
constexpr std::size_t kMostWorths = 8;
constexpr std::size_t kMostMultiCardShapes = 16;
// What it assumes before it has seen any pod counts as this many pods.
constexpr double kAssumedPods = 10;
// The part of the demand that it always expects to need a whole node, since one that is broken into cannot be
// had back when the first such pod comes.
constexpr double kAssumedWholeNodes = 0.02;

// A shape, and where it can run.
struct Want {
  Shape shape;
  double cards = 0;      // Asked for in all,
  double mebibytes = 0;  // with this much memory, on the mean of its kinds.
  KindSet kinds = 0;
};

std::vector<DemandModel::Kind> KindsIn(const Snapshot& cluster) {
  std::map<std::tuple<Bytes, std::string, Units>, double> amounts;
  for (const auto& [node_class, nodes] : cluster.NodeClasses()) {
    for (const Card& card : node_class->cards) {
      if (card.size > Bytes())
        amounts[{card.size, card.model, node_class->units}] += nodes * Mebibytes(card.size);
    }
  }
  auto by_amount = std::vector<std::pair<decltype(amounts)::key_type, double>>(std::from_range, amounts);
  std::ranges::stable_sort(by_amount, std::greater(), [](const auto& entry) { return entry.second; });
  std::vector<DemandModel::Kind> kinds;
  for (const auto& [size, model, units] : by_amount | std::views::keys | std::views::take(kMostKinds)) {
    kinds.push_back({.card = {.model = model, .size = size}, .units = units});
  }
  return kinds;
}

// Pods of one whole card, with a quarter, half and three quarters of the CPU and memory that a card has
// beside it. Without them, pods that come before any GPU pod would take those for free.
std::vector<CountedShape> AssumedShapes(const Snapshot& cluster) {
  Host all;
  std::int64_t cards = 0;
  cluster.ForEachNodeInfo([&](const NodeInfo& info) {
    if (!info.node.cards.empty()) all = all + info.node.allocatable;
    cards += std::ssize(info.node.cards);
  });
  std::vector<CountedShape> shapes;
  for (const std::int64_t quarters : {1, 2, 3}) {
    const Host host{.millicores = all.millicores / cards * quarters / 4,
                    .memory = Bytes(all.memory.count() / cards * quarters / 4)};
    shapes.push_back({.shape = {.host = host}, .weight = kAssumedPods / 3});
  }
  return shapes;
}

// How many cards the nodes have that hold most of the cluster's.
std::size_t UsualNodeSize(const Snapshot& cluster) {
  std::map<std::size_t, std::size_t> cards_by_size;
  for (const auto& [node_class, nodes] : cluster.NodeClasses()) {
    const auto whole = static_cast<std::size_t>(std::ranges::count_if(node_class->cards, std::not_fn(IsMig)));
    cards_by_size[whole] += whole * static_cast<std::size_t>(nodes);
  }
  return std::ranges::max_element(cards_by_size, {},
                                  [](const auto& entry) { return std::pair(entry.second, entry.first); })
      ->first;
}

Bytes MemoryOn(const DemandModel::Kind& kind, const Shape& shape) {
  return Resolve(shape.memory, kind.card.size, kind.units);
}

// Of the card's memory or of its compute, whichever it takes more of.
std::size_t StepsOn(const DemandModel::Kind& kind, const Shape& shape) {
  return std::max(StepsIn(Mebibytes(MemoryOn(kind, shape)) / Mebibytes(kind.card.size)),
                  StepsIn(static_cast<double>(shape.compute) / 100));
}

Want WantOf(const CountedShape& counted, const std::vector<DemandModel::Kind>& kinds) {
  Want want{.shape = counted.shape, .cards = counted.weight};
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const Bytes memory = MemoryOn(kinds[i], want.shape);
    if (memory > kinds[i].card.size || !Allow(want.shape.models, kinds[i].card)) continue;
    want.kinds |= KindSet{1} << i;
    want.mebibytes += Mebibytes(memory) * want.cards;
  }
  want.mebibytes /= std::max(std::popcount(want.kinds), 1);
  return want;
}

// Cards of one size share it, whatever their model. With few pods seen it leans to the tightest fit.
std::shared_ptr<const CardWorth> WorthFor(const DemandModel::Kind& kind, const std::vector<Want>& wants,
                                          std::size_t seen) {
  std::map<std::size_t, double> sizes;
  for (const Want& want : wants) {
    if (MemoryOn(kind, want.shape) <= kind.card.size) sizes[StepsOn(kind, want.shape)] += want.cards;
  }
  CardWorth worth = WorthUnder(sizes);
  const double doubt = kAssumedPods / (kAssumedPods + static_cast<double>(seen));
  for (std::size_t free = 0; free <= kSteps; ++free) {
    const double part = static_cast<double>(free) / kSteps;
    worth[free] = static_cast<float>(((1 - doubt) * worth[free]) + (doubt * part * part));
  }
  return std::make_shared<CardWorth>(worth);
}

void LearnWorths(std::vector<DemandModel::Kind>& kinds, const std::vector<Want>& wants, std::size_t seen) {
  std::vector<DemandModel::Kind> worked_out;
  for (DemandModel::Kind& kind : kinds) {
    const DemandModel::Kind* nearest =
        worked_out.empty() ? nullptr : &worked_out[KindOf(kind.card, worked_out)];
    if (nearest != nullptr && (nearest->card.size == kind.card.size || worked_out.size() == kMostWorths)) {
      kind.worth = nearest->worth;
    } else {
      kind.worth = WorthFor(kind, wants, seen);
      worked_out.push_back(kind);
    }
  }
}

void LearnAppetites(DemandModel::Kind& kind, KindSet bit, const std::vector<Want>& wants) {
  std::vector<Stranding::Appetite> appetites;
  double total = 0;
  for (const Want& want : wants) {
    if ((want.kinds & bit) == 0) continue;
    const double on_each_card = Mebibytes(MemoryOn(kind, want.shape));
    const double weight = on_each_card * want.cards;
    appetites.push_back({.gpu_mebibytes = on_each_card * static_cast<double>(want.shape.cards),
                         .host = want.shape.host,
                         .weight = weight});
    total += weight;
    if (want.shape.compute > 0) kind.wanting_compute += weight;
  }
  kind.wanting_compute /= total;
  kind.stranding = Stranding(appetites);
}

}  // namespace

DemandModel ModelDemand(const Demand& demand, const Snapshot& cluster) {
  DemandModel model{.kinds = KindsIn(cluster)};
  if (model.kinds.empty()) return model;
  std::vector<CountedShape> shapes = demand.Shapes();
  shapes.append_range(AssumedShapes(cluster));
  std::vector<Want> wants;
  double total = 0;
  for (const CountedShape& shape : shapes) {
    if (Want want = WantOf(shape, model.kinds); want.kinds != 0) {
      total += want.mebibytes;
      wants.push_back(std::move(want));
    }
  }

  LearnWorths(model.kinds, wants, demand.size());
  for (std::size_t i = 0; i < model.kinds.size(); ++i) LearnAppetites(model.kinds[i], KindSet{1} << i, wants);
  const KindSet all_kinds = ~KindSet{0} >> (kMostKinds - model.kinds.size());
  for (const auto& [shape, cards, mebibytes, kinds] : wants) {
    if (kinds != all_kinds) model.choosy[kinds] += mebibytes / total;
    const DemandModel::Kind& usual = model.kinds[static_cast<std::size_t>(std::countr_zero(kinds))];
    if (shape.cards == 1 || StepsOn(usual, shape) <= kSteps / 2) continue;
    model.multi_card_shapes.push_back(
        {.cards = shape.cards, .host = shape.host, .kinds = kinds, .weight = mebibytes / total});
  }
  model.multi_card_shapes = Downsample(std::move(model.multi_card_shapes), kMostMultiCardShapes);
  if (const std::size_t cards = UsualNodeSize(cluster); cards > 1) {
    model.multi_card_shapes.push_back({.cards = cards, .kinds = all_kinds, .weight = kAssumedWholeNodes});
  }
  return model;
}

std::size_t KindOf(const Card& card, const std::vector<DemandModel::Kind>& kinds) {
  const auto distance = [&](const DemandModel::Kind& kind) {
    return std::pair(std::abs(kind.card.size.count() - card.size.count()), kind.card.model != card.model);
  };
  return static_cast<std::size_t>(std::ranges::min_element(kinds, {}, distance) - kinds.begin());
}

}  // namespace gpuslice

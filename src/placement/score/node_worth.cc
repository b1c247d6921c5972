#include "placement/score/node_worth.h"

#include "placement/score/policy.h"

// docs/contributing/benchmarks.md says how the constants were chosen.
namespace gpuslice {
namespace {

constexpr double kScarceKind = 0.3;
constexpr double kMultiCardReady = 0.05;
constexpr double kMultiCardInReach = 0.3;
constexpr double kMostMultiCardScarcity = 4;
// Stranding costs the first always, the second as far as pods stay, and the third as far as the cluster's
// free memory is stranded already. Avoiding it spreads pods out, which stops nodes from emptying when they
// leave.
constexpr double kStranding = 0.5;
constexpr double kStrandingForGood = 1.7;
constexpr double kStrandingWhenRife = 5;

// How many pods of this shape fit at once.
std::size_t OccupancyFor(const DemandModel::MultiCardShape& shape, std::size_t untouched, Host free) {
  std::size_t count = 0;
  for (; untouched >= shape.cards && Covers(free, shape.host); untouched -= shape.cards) {
    free = free - shape.host;
    ++count;
  }
  return count;
}

NodeWorth::Supply SupplyIn(const Snapshot& cluster, const DemandModel& model) {
  const Prices flat{.kinds = std::vector<double>(model.kinds.size(), 1)};
  NodeWorth::Supply supply{.untouched_by_kind = std::vector<double>(model.kinds.size()),
                           .room_by_shape = std::vector<double>(model.multi_card_shapes.size())};
  std::map<const Node*, NodeWorth> by_class;
  for (const NodeInfo* info : cluster.NodeInfos()) {
    if (info->node_class->cards.empty()) continue;
    by_class.try_emplace(info->node_class.get(), *info->node_class, model, flat)
        .first->second.AddSupply(info->occupancy, supply);
  }
  return supply;
}

}  // namespace

NodeWorth::NodeWorth(const Node& node_class, const DemandModel& model, const Prices& prices)
    : model_(model), prices_(prices) {
  const Card* last = nullptr;
  std::size_t kind = 0;
  std::size_t main_kind = 0;
  std::size_t open = 0;
  for (const Card& card : node_class.cards) {
    if (last == nullptr || last->size != card.size || last->model != card.model)
      kind = KindOf(card, model.kinds);
    last = &card;
    const CardTerms& terms = cards_.emplace_back(
        CardTerms{.mebibytes = TakesPods(card) ? Mebibytes(card.size) : 0,
                  .part_per_byte = 1 / std::max(static_cast<double>(card.size.count()), 1.0),
                  .price = prices.kinds[kind],
                  .kind = kind,
                  .worth = model.kinds[kind].worth.get(),
                  .wanting_compute = model.kinds[kind].wanting_compute});
    open += TakesPods(card) && !IsMig(card) ? 1 : 0;
    if (terms.mebibytes <= card_mebibytes_) continue;
    card_mebibytes_ = terms.mebibytes;
    main_kind = kind;
  }
  stranding_ = &model.kinds[main_kind].stranding;
  for (std::size_t i = 0; i < model.multi_card_shapes.size(); ++i) {
    if (model.multi_card_shapes[i].cards <= open &&
        ((model.multi_card_shapes[i].kinds >> main_kind) & 1U) != 0)
      multi_card_shapes_.push_back(i);
  }
}

inline double NodeWorth::Usable(const CardTerms& terms, Load load) {
  double taken = static_cast<double>(load.memory.count()) * terms.part_per_byte;
  if (load.compute > 0) {
    taken += terms.wanting_compute * std::max((static_cast<double>(load.compute) / 100) - taken, 0.0);
  }
  return terms.mebibytes * (*terms.worth)[StepsIn(1 - taken)];
}

inline void NodeWorth::Count(const CardTerms& terms, Load load, Tally& tally) {
  const bool untouched = load == Load{} && terms.mebibytes > 0;
  const double usable = untouched ? terms.mebibytes : Usable(terms, load);
  tally.usable += usable;
  tally.priced += usable * terms.price;
  tally.untouched += untouched ? 1 : 0;
}

double NodeWorth::OfCard(std::size_t card, Load load) const {
  return Usable(cards_[card], load) * cards_[card].price;
}

double NodeWorth::Of(const Tally& tally, Host free, Host allocatable) const {
  // Squared, because a node that is a little short can still be put right by the pods that it is given.
  const double stranded = stranding_->Of(tally.usable, free);
  const double worth = tally.priced - (prices_.stranding * stranded * stranded / (tally.usable + 1));
  if (tally.untouched == 0) return worth;
  double cards = 0;
  for (const std::size_t i : multi_card_shapes_) {
    const DemandModel::MultiCardShape& shape = model_.multi_card_shapes[i];
    if (!Covers(allocatable, shape.host)) continue;
    const auto size = static_cast<double>(shape.cards);
    const auto had = static_cast<double>(std::min(tally.untouched, shape.cards));
    cards += (prices_.multi_card_shapes[i].ready * size *
              static_cast<double>(OccupancyFor(shape, tally.untouched, free))) +
             (prices_.multi_card_shapes[i].in_reach * had * had / size);
  }
  return worth + (cards * card_mebibytes_);
}

double NodeWorth::Loss(const Occupancy& occupancy, const Loads& charge, Host host) const {
  Tally before;
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    if (charge[card] == Load{}) Count(cards_[card], occupancy.booked[card], before);
  }
  Tally after = before;
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    if (charge[card] == Load{}) continue;
    Count(cards_[card], occupancy.booked[card], before);
    Count(cards_[card], occupancy.booked[card] + charge[card], after);
  }
  return Of(before, occupancy.free, occupancy.allocatable) -
         Of(after, occupancy.free - host, occupancy.allocatable);
}

void NodeWorth::AddSupply(const Occupancy& occupancy, Supply& supply) const {
  Tally tally;
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    Count(cards_[card], occupancy.booked[card], tally);
    if (occupancy.booked[card] == Load{})
      supply.untouched_by_kind[cards_[card].kind] += cards_[card].mebibytes;
  }
  supply.usable += tally.usable;
  supply.stranded += stranding_->Of(tally.usable, occupancy.free);
  for (const std::size_t i : multi_card_shapes_) {
    const DemandModel::MultiCardShape& shape = model_.multi_card_shapes[i];
    supply.room_by_shape[i] +=
        card_mebibytes_ *
        static_cast<double>(shape.cards * OccupancyFor(shape, tally.untouched, occupancy.free));
  }
}

// A want's scarcity is its part of the demand over its part of the untouched cards.
Prices PricesIn(const Snapshot& cluster, const DemandModel& model, double leaving) {
  if (model.kinds.empty()) return {};
  const NodeWorth::Supply supply = SupplyIn(cluster, model);
  const double untouched = std::ranges::fold_left(supply.untouched_by_kind, 0.0, std::plus());
  const double one_card = Mebibytes(model.kinds.front().card.size);
  Prices prices{.kinds = std::vector<double>(model.kinds.size()),
                .stranding = kStranding + (kStrandingForGood * (1 - leaving)) +
                             (kStrandingWhenRife * supply.stranded / (supply.usable + one_card))};

  for (const auto& [kinds, weight] : model.choosy) {
    double theirs = one_card;
    for (KindSet rest = kinds; rest != 0; rest &= rest - 1) {
      theirs += supply.untouched_by_kind[static_cast<std::size_t>(std::countr_zero(rest))];
    }
    for (KindSet rest = kinds; rest != 0; rest &= rest - 1) {
      prices.kinds[static_cast<std::size_t>(std::countr_zero(rest))] += weight * untouched / theirs;
    }
  }
  for (double& price : prices.kinds) price = 1 + (kScarceKind * std::min(price, 1.0));

  std::vector<double> scarcities;
  scarcities.reserve(model.multi_card_shapes.size());
  for (std::size_t i = 0; i < model.multi_card_shapes.size(); ++i) {
    scarcities.push_back(model.multi_card_shapes[i].weight * untouched /
                         (supply.room_by_shape[i] + one_card));
  }
  const double excess =
      std::max(std::ranges::fold_left(scarcities, 0.0, std::plus()) / kMostMultiCardScarcity, 1.0);
  for (const double scarcity : scarcities) {
    prices.multi_card_shapes.push_back({.ready = kMultiCardReady * scarcity / excess,
                                        .in_reach = kMultiCardInReach * leaving * scarcity / excess});
  }
  return prices;
}

}  // namespace gpuslice

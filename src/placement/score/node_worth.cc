#include "placement/score/node_worth.h"

#include "placement/score/policy.h"

// docs/placement.md explains the terms, and docs/performance.md how the constants were chosen.
namespace gpuslice {
namespace {

constexpr double kScarceKind = 0.3;
constexpr double kReadyGang = 0.05;
constexpr double kGangInReach = 0.3;
constexpr double kMostGangScarcity = 4;
// Stranding costs the first always, the second as far as pods stay, and the third as far as the cluster's
// free memory is stranded already. Avoiding it spreads pods out, which stops nodes from emptying when they
// leave.
constexpr double kStranding = 0.5;
constexpr double kStrandingForGood = 1.7;
constexpr double kStrandingWhenRife = 5;

// How many of the gang fit at once.
std::size_t RoomFor(const Lessons::Gang& gang, std::size_t untouched, Host free) {
  std::size_t count = 0;
  for (; untouched >= gang.cards && Covers(free, gang.host); untouched -= gang.cards) {
    free = free - gang.host;
    ++count;
  }
  return count;
}

NodeWorth::Supply SupplyIn(const Ledger& ledger, const Lessons& lessons) {
  const Prices flat{.kinds = std::vector<double>(lessons.kinds.size(), 1)};
  NodeWorth::Supply supply{.untouched_by_kind = std::vector<double>(lessons.kinds.size()),
                           .room_by_gang = std::vector<double>(lessons.gangs.size())};
  std::map<const Node*, NodeWorth> by_make;
  for (const Account* account : ledger.Accounts()) {
    if (account->make->cards.empty()) continue;
    by_make.try_emplace(account->make, *account->make, lessons, flat)
        .first->second.AddSupply(account->room, supply);
  }
  return supply;
}

}  // namespace

NodeWorth::NodeWorth(const Node& make, const Lessons& lessons, const Prices& prices)
    : lessons_(lessons), prices_(prices) {
  const Card* last = nullptr;
  std::size_t kind = 0;
  std::size_t main_kind = 0;
  std::size_t open = 0;
  for (const Card& card : make.cards) {
    if (last == nullptr || last->size != card.size || last->model != card.model)
      kind = KindOf(card, lessons.kinds);
    last = &card;
    const Seat& seat =
        seats_.emplace_back(Seat{.mebibytes = TakesPods(card) ? Mebibytes(card.size) : 0,
                                 .part_per_byte = 1 / std::max(static_cast<double>(card.size.count()), 1.0),
                                 .price = prices.kinds[kind],
                                 .kind = kind,
                                 .worth = lessons.kinds[kind].worth.get(),
                                 .wanting_compute = lessons.kinds[kind].wanting_compute});
    open += TakesPods(card) ? 1 : 0;
    if (seat.mebibytes <= card_mebibytes_) continue;
    card_mebibytes_ = seat.mebibytes;
    main_kind = kind;
  }
  stranding_ = &lessons.kinds[main_kind].stranding;
  for (std::size_t i = 0; i < lessons.gangs.size(); ++i) {
    if (lessons.gangs[i].cards <= open && ((lessons.gangs[i].kinds >> main_kind) & 1U) != 0)
      gangs_.push_back(i);
  }
}

inline double NodeWorth::Usable(const Seat& seat, Load load) {
  double taken = static_cast<double>(load.memory.count()) * seat.part_per_byte;
  if (load.compute > 0) {
    taken += seat.wanting_compute * std::max((static_cast<double>(load.compute) / 100) - taken, 0.0);
  }
  return seat.mebibytes * (*seat.worth)[StepsIn(1 - taken)];
}

inline void NodeWorth::Count(const Seat& seat, Load load, Tally& tally) {
  const bool untouched = load == Load{} && seat.mebibytes > 0;
  const double usable = untouched ? seat.mebibytes : Usable(seat, load);
  tally.usable += usable;
  tally.priced += usable * seat.price;
  tally.untouched += untouched ? 1 : 0;
}

double NodeWorth::OfCard(std::size_t card, Load load) const {
  return Usable(seats_[card], load) * seats_[card].price;
}

double NodeWorth::Of(const Tally& tally, Host free, Host allocatable) const {
  // Squared, because a node that is a little short can still be put right by the pods that it is given.
  const double stranded = stranding_->Of(tally.usable, free);
  const double worth = tally.priced - (prices_.stranding * stranded * stranded / (tally.usable + 1));
  if (tally.untouched == 0) return worth;
  double cards = 0;
  for (const std::size_t i : gangs_) {
    const Lessons::Gang& gang = lessons_.gangs[i];
    if (!Covers(allocatable, gang.host)) continue;
    const auto size = static_cast<double>(gang.cards);
    const auto had = static_cast<double>(std::min(tally.untouched, gang.cards));
    cards += (prices_.gangs[i].ready * size * static_cast<double>(RoomFor(gang, tally.untouched, free))) +
             (prices_.gangs[i].in_reach * had * had / size);
  }
  return worth + (cards * card_mebibytes_);
}

double NodeWorth::Loss(const Room& room, const Loads& charge, Host host) const {
  Tally before;
  for (std::size_t card = 0; card < seats_.size(); ++card) {
    if (charge[card] == Load{}) Count(seats_[card], room.booked[card], before);
  }
  Tally after = before;
  for (std::size_t card = 0; card < seats_.size(); ++card) {
    if (charge[card] == Load{}) continue;
    Count(seats_[card], room.booked[card], before);
    Count(seats_[card], room.booked[card] + charge[card], after);
  }
  return Of(before, room.free, room.allocatable) - Of(after, room.free - host, room.allocatable);
}

void NodeWorth::AddSupply(const Room& room, Supply& supply) const {
  Tally tally;
  for (std::size_t card = 0; card < seats_.size(); ++card) {
    Count(seats_[card], room.booked[card], tally);
    if (room.booked[card] == Load{}) supply.untouched_by_kind[seats_[card].kind] += seats_[card].mebibytes;
  }
  supply.usable += tally.usable;
  supply.stranded += stranding_->Of(tally.usable, room.free);
  for (const std::size_t i : gangs_) {
    const Lessons::Gang& gang = lessons_.gangs[i];
    supply.room_by_gang[i] +=
        card_mebibytes_ * static_cast<double>(gang.cards * RoomFor(gang, tally.untouched, room.free));
  }
}

// A want's scarcity is its part of the demand over its part of the untouched cards.
Prices PricesIn(const Ledger& ledger, const Lessons& lessons, double leaving) {
  if (lessons.kinds.empty()) return {};
  const NodeWorth::Supply supply = SupplyIn(ledger, lessons);
  const double untouched = std::ranges::fold_left(supply.untouched_by_kind, 0.0, std::plus());
  const double one_card = Mebibytes(lessons.kinds.front().card.size);
  Prices prices{.kinds = std::vector<double>(lessons.kinds.size()),
                .stranding = kStranding + (kStrandingForGood * (1 - leaving)) +
                             (kStrandingWhenRife * supply.stranded / (supply.usable + one_card))};

  for (const auto& [kinds, weight] : lessons.choosy) {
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
  scarcities.reserve(lessons.gangs.size());
  for (std::size_t i = 0; i < lessons.gangs.size(); ++i) {
    scarcities.push_back(lessons.gangs[i].weight * untouched / (supply.room_by_gang[i] + one_card));
  }
  const double excess =
      std::max(std::ranges::fold_left(scarcities, 0.0, std::plus()) / kMostGangScarcity, 1.0);
  for (const double scarcity : scarcities) {
    prices.gangs.push_back(
        {.ready = kReadyGang * scarcity / excess, .in_reach = kGangInReach * leaving * scarcity / excess});
  }
  return prices;
}

}  // namespace gpuslice

#include "placement/plan/vacancies.h"

#include <ranges>

namespace gpuslice {
namespace {

constexpr std::size_t kVacanciesOfOneMake = 4;
constexpr std::size_t kMostVacancies = 32;

Bytes MostFreeOnOneCard(const Account& account) {
  Bytes most;
  for (const auto& [card, load] : std::views::zip(account.make->cards, account.room.booked)) {
    if (TakesPods(card)) most = std::max(most, card.size - load.memory);
  }
  return most;
}

}  // namespace

Vacancies::Vacancies(const Ledger& ledger) {
  std::vector<std::pair<Bytes, std::size_t>> by_free;
  ledger.ForEachAccount([&](const Account& account) {
    const Bytes free = MostFreeOnOneCard(account);
    if (free > Bytes() && !account.node.cordoned) by_free.emplace_back(free, account.number);
  });
  std::ranges::sort(by_free, std::greater());
  absl::flat_hash_map<const Node*, std::size_t> taken;
  for (const std::size_t number : by_free | std::views::values) {
    if (nodes_.size() == kMostVacancies) break;
    if (++taken[ledger.AccountNumbered(number)->make] <= kVacanciesOfOneMake) nodes_.push_back(number);
  }
}

Loss Vacancies::LossOf(const Ledger& ledger, const Pod& victim) const {
  if (victim.owner == Owner::kNone) return Loss::kNotRecreated;
  std::optional<Judge> judge;
  const auto has_room = [&](std::size_t number) {
    const Account* account = ledger.AccountNumbered(number);
    if (account == nullptr || !MayFit(victim.request, *account->make, account->room.booked)) return false;
    if (!judge) judge.emplace(victim, TightestFit());
    if (account->node.name != victim.node) {
      return victim.owner != Owner::kDaemonSet && Covers(account->room.free, victim.request.host) &&
             !judge->WhyNot(*account);
    }
    // Its own cards go to the pod that it makes room for.
    Room room = account->room;
    const Loads charge = ChargeOf(victim, account->node);
    for (std::size_t card = 0; card < charge.size(); ++card) {
      if (charge[card] != Load{}) room.booked[card].memory = account->node.cards[card].size;
    }
    judge->Suppose(*account, std::move(room));
    return !judge->WhyNot(*account);
  };
  return std::ranges::any_of(nodes_, has_room) ? Loss::kRestartsElsewhere : Loss::kWaitsForRoom;
}

}  // namespace gpuslice

#include "agent/compute/fair_share.h"

#include <algorithm>
#include <limits>

namespace gpuslice::agent {
namespace {

using share::Gate;

constexpr double kNoClock = std::numeric_limits<double>::infinity();
constexpr double kLeastUnbookedPercent = 2;

// A gate closes at this lead of its clock, and opens again when that is gone. The first and the last turn of
// each spell are charged inexactly, so the spells must be many turns long. For several cards it closes less
// often still, because closing can catch one half of a collective spinning.
constexpr double kLead = 0.1;
constexpr double kLeadOnSeveralCards = 0.5;
// More is forgiven, so no gate stays closed for longer. It builds up behind a queue that was filled while the
// container was alone.
constexpr double kLongestLead = 3;

// A critical container goes ahead within its share of this much time, and for a moment after its work ends,
// which bridges the gaps inside one request.
constexpr double kCriticalPeriod = 1;
constexpr double kCriticalGap = 0.002;

// Work that runs this much longer than usual behind a closed gate may be spinning for a launch that the gate
// holds.
constexpr double kSpinning = 0.06;

bool MayGoAhead(const CardShare& share) { return !share.history.is_spent; }

bool GoesAhead(const Contender& contender) {
  return contender.is_enforced && contender.is_critical && std::ranges::all_of(contender.shares, MayGoAhead);
}

bool MaySpin(const CardShare& share) { return share.history.oldest > kSpinning + (2 * share.history.usual); }

}  // namespace

void FairShare::Step(std::span<Contender*> contenders, double elapsed) {
  AddUp(contenders);
  for (Contender* contender : contenders) {
    for (CardShare& share : contender->shares) Charge(share, contender->is_critical, elapsed);
  }
  for (Contender* contender : contenders) {
    contender->lead = -kNoClock;
    const bool goes_ahead = GoesAhead(*contender);
    for (CardShare& share : contender->shares) {
      Level(share, elapsed);
      Sums& card = cards_[share.card];
      if (goes_ahead && share.history.quiet <= kCriticalGap) card.is_kept_for_critical = true;
      if (contender->is_enforced && !goes_ahead)
        contender->lead = std::max(contender->lead, share.history.clock - card.after);
    }
  }
  // Nobody waits for a container whose own gate is closed, or two that each lead on one card would both stop.
  std::ranges::sort(contenders, {}, &Contender::lead);
  for (Contender* contender : contenders) SetGate(*contender);
}

void FairShare::AddUp(std::span<Contender*> contenders) {
  const Sums none{.earliest = kNoClock, .before = kNoClock, .after = kNoClock, .open = kNoClock};
  std::ranges::fill(cards_, none);
  for (const Contender* contender : contenders) {
    for (const CardShare& share : contender->shares) {
      cards_.resize(std::max(cards_.size(), share.card + 1), none);
      Sums& card = cards_[share.card];
      card.processes += share.processes;
      if (share.HasWork() && share.percent == 0) card.parts += share.part;
      if (share.history.has_begun) card.earliest = std::min(card.earliest, share.history.clock);
    }
  }
}

void FairShare::Charge(CardShare& share, bool is_critical, double elapsed) {
  Sums& card = cards_[share.card];
  CardShare::History& it = share.history;
  if (!it.has_begun) it.clock = card.earliest == kNoClock ? 0 : card.earliest;
  it.has_begun = true;
  const double parts = card.parts + (share.HasWork() ? 0 : share.part);
  it.weight = (share.percent > 0 ? share.percent
                                 : std::max(share.unbooked, kLeastUnbookedPercent) * share.part / parts) /
              100;
  it.quiet = share.HasWork() ? 0 : it.quiet + elapsed;

  // The driver gives each process with work an equal turn.
  const double turn = share.processes > 0 ? elapsed / card.processes : 0;
  const double used = turn * share.processes;
  share.busy += used;
  if (share.HasWork()) card.before = std::min(card.before, it.clock);
  it.clock += used / it.weight;
  if (share.HasWork()) card.after = std::min(card.after, it.clock);

  // A card that stands still for it counts too, or a tiny launch in each gap would stop batch work for good.
  const double held = is_critical && card.processes == 0 && it.quiet <= kCriticalGap ? elapsed : used;
  it.spent = std::clamp(it.spent + held - (elapsed * it.weight), 0.0, 2 * kCriticalPeriod * it.weight);
  it.is_spent = it.spent >= it.weight * (kCriticalPeriod - (it.is_spent ? kLead : 0));

  it.oldest += turn;
  if (share.completions > 0)
    it.usual += ((it.oldest / static_cast<double>(share.completions)) - it.usual) / 4;
  if (share.completions > 0 || share.processes == 0) it.oldest = 0;
}

// Time that a container leaves unused is lent and never comes back. Its clock catches up, but does not jump,
// so a short gap between its launches forgives the others nothing.
void FairShare::Level(CardShare& share, double elapsed) const {
  const Sums& card = cards_[share.card];
  if (card.after == kNoClock) return;
  double& clock = share.history.clock;
  if (!share.HasWork() && clock < card.after)
    clock = std::min(clock + (card.after - card.before) + (elapsed / share.history.weight), card.after);
  clock = std::min(clock, card.after + kLongestLead);
}

void FairShare::SetGate(Contender& contender) {
  const double closing_lead = contender.shares.size() > 1 ? kLeadOnSeveralCards : kLead;
  const double most_lead = contender.is_ahead ? 0 : closing_lead;
  const auto leads = [&](const CardShare& share) {
    return share.history.clock - cards_[share.card].open > most_lead;
  };
  const auto gives_way = [&](const CardShare& share) { return cards_[share.card].is_kept_for_critical; };
  const bool can_wait = contender.is_enforced && !GoesAhead(contender);
  contender.is_ahead = can_wait && std::ranges::any_of(contender.shares, leads);
  if (contender.is_ahead || (can_wait && std::ranges::any_of(contender.shares, gives_way))) {
    const bool is_stuck = std::ranges::any_of(contender.shares, MaySpin) &&
                          std::ranges::any_of(contender.shares, &CardShare::is_waiting);
    contender.gate = is_stuck ? Gate::kDraining : Gate::kClosed;
    return;
  }
  contender.gate = Gate::kBounded;
  for (const CardShare& share : contender.shares) {
    if (share.HasWork()) cards_[share.card].open = std::min(cards_[share.card].open, share.history.clock);
  }
}

}  // namespace gpuslice::agent

#include "agent/compute/gates.h"

#include <ranges>
#include <thread>

#include "agent/limits/share_files.h"
#include "base/files.h"
#include "limiter/freestanding/waiting.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;
using share::Gate;

constexpr Duration kRecently = 3s;
// With an open gate a program can queue seconds of work, which no gate takes back. So where it has
// neighbours, it must first have been the only one at work for this long.
constexpr Duration kAloneBeforeOpening = 1s;

void SetGate(share::ControlLayout& control, Gate gate) {
  if (control.gate != gate && control.gate.exchange(gate) > gate) share::WakeAll(control.gate);
}

}  // namespace

// Counts of containers.
struct Gates::CardTotals {
  int all = 0;
  int recent = 0;
  int critical = 0;
};

struct Gates::Container {
  struct Seen {
    std::uint64_t launches = 0;
    std::uint64_t completions = 0;
    Time recent_until;
  };

  Container(const std::string& folder, ControlFile its_control, std::size_t cards)
      : control(std::move(its_control)), activity(folder, cards), seen(cards) {
    contender.shares.resize(cards);
    for (const auto& [now, before] : std::views::zip(activity.Read(Clock::now()), seen))
      before = {.launches = now.launches, .completions = now.completions};
  }

  void Read(Time now) {
    for (const auto& [card, before, on_card] : std::views::zip(activity.Read(now), seen, contender.shares)) {
      on_card.processes = card.processes;
      on_card.is_waiting = card.is_waiting;
      on_card.completions = card.completions - std::exchange(before.completions, card.completions);
      if (std::exchange(before.launches, card.launches) == card.launches && !on_card.HasWork()) continue;
      if (!IsRecent(now)) recent_since = now;
      before.recent_until = now + kRecently;
    }
  }

  [[nodiscard]] bool IsRecent(Time now) const {
    return std::ranges::any_of(seen, [&](const Seen& card) { return now < card.recent_until; });
  }
  [[nodiscard]] bool IsCritical() const { return contender.is_enforced && contender.is_critical; }

  // The others on its cards.
  [[nodiscard]] CardTotals Neighbours(const std::vector<CardTotals>& totals, Time now) const {
    CardTotals others;
    for (const auto& [on_card, card] : std::views::zip(contender.shares, seen)) {
      others.all += totals[on_card.card].all - 1;
      others.recent += totals[on_card.card].recent - (now < card.recent_until ? 1 : 0);
      others.critical += totals[on_card.card].critical - (IsCritical() ? 1 : 0);
    }
    return others;
  }

  // A critical container's first request after a pause must not wait for the next tick.
  [[nodiscard]] bool IsContended(const CardTotals& others, Time now) const {
    if (terms.mode == Enforcement::kOff) return false;
    if (others.recent > 0) return IsRecent(now) || IsCritical();
    return contender.is_enforced && others.critical > 0 && IsRecent(now);
  }

  // Until FairShare has a say.
  [[nodiscard]] Gate GateBeside(const CardTotals& others, Time now) const {
    if (terms.mode == Enforcement::kOff) return Gate::kOff;
    if (!contender.is_enforced) return others.recent > 0 ? Gate::kObserved : Gate::kOpen;
    const bool has_run_alone = IsRecent(now) && now - recent_since >= kAloneBeforeOpening;
    return others.recent > 0 || others.critical > 0 || (others.all > 0 && !has_run_alone) ? Gate::kBounded
                                                                                          : Gate::kOpen;
  }

  void EndContention() {
    for (const auto& [on_card, stored] : std::views::zip(contender.shares, control->cards)) {
      on_card.history = {};
      if (stored.processes != 0) stored.processes = 0;
    }
  }

  const ControlFile control;
  ActivityReader activity;
  Terms terms;
  Contender contender;
  std::vector<Seen> seen;  // One for each card.
  Time recent_since;
};

Gates::Gates() = default;

Gates::~Gates() {
  sampler_.reset();
  Set({});
}

std::unique_ptr<Gates::Container> Gates::Open(const std::string& folder) {
  ControlFile control = OpenControlFile(folder);
  const std::optional<StoredLimits> stored = ReadLimitsIn(folder);
  if (!control || !stored) return nullptr;
  const share::Limits& limits = stored->limits;
  auto container = std::make_unique<Container>(folder, std::move(control), limits.count);
  for (const auto& [on_card, card] : std::views::zip(container->contender.shares, limits.cards))
    on_card.card = card_numbers_.try_emplace(card.uuid, card_numbers_.size()).first->second;
  sampled_seconds_.resize(card_numbers_.size());
  return container;
}

void Gates::Set(const std::map<std::string, Terms>& containers) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(containers_, [&](const auto& entry) {
    if (containers.contains(entry.first)) return false;
    share::ControlLayout& control = *entry.second->control;
    SetGate(control, std::min(control.gate.load(), Gate::kOpen));
    std::erase(contended_, entry.second.get());
    return true;
  });
  for (const auto& [folder, terms] : containers) {
    std::unique_ptr<Container>& container = containers_[folder];
    if (!container) container = Open(folder);
    if (!container) {
      containers_.erase(folder);
      continue;
    }
    container->terms = terms;
    container->contender.is_enforced = terms.mode == Enforcement::kEnforce;
    container->contender.is_critical = terms.is_critical;
  }
  DivideUnbookedCompute();
}

void Gates::DivideUnbookedCompute() {
  std::vector<std::int64_t> booked(card_numbers_.size());
  std::map<std::pair<std::size_t, std::string>, int> with_no_share;  // Containers, by card and pod.
  for (const auto& container : std::views::values(containers_)) {
    for (const CardShare& on_card : container->contender.shares) {
      booked[on_card.card] += container->terms.percent;
      with_no_share[{on_card.card, container->terms.pod}] += container->terms.percent == 0 ? 1 : 0;
    }
  }
  for (const auto& container : std::views::values(containers_)) {
    for (CardShare& on_card : container->contender.shares) {
      on_card.percent = static_cast<double>(container->terms.percent);
      on_card.part = 1.0 / std::max(with_no_share[{on_card.card, container->terms.pod}], 1);
      on_card.unbooked = static_cast<double>(100 - booked[on_card.card]);
    }
  }
}

std::vector<Gates::CardTotals> Gates::Totals(Time now) const {
  std::vector<CardTotals> totals(card_numbers_.size());
  for (const auto& container : std::views::values(containers_)) {
    for (const auto& [on_card, seen] : std::views::zip(container->contender.shares, container->seen)) {
      ++totals[on_card.card].all;
      totals[on_card.card].recent += now < seen.recent_until ? 1 : 0;
      totals[on_card.card].critical += container->IsCritical() ? 1 : 0;
    }
  }
  return totals;
}

void Gates::Tick() {
  std::unique_lock lock(mutex_);
  const Time now = Clock::now();
  for (const auto& container : std::views::values(containers_)) {
    if (!std::ranges::contains(contended_, container.get())) container->Read(now);
  }
  const std::vector<CardTotals> totals = Totals(now);
  const std::vector<Container*> were_contended = std::exchange(contended_, {});
  for (const auto& container : std::views::values(containers_)) {
    const CardTotals others = container->Neighbours(totals, now);
    const Gate gate = container->GateBeside(others, now);
    const bool is_contended = container->IsContended(others, now);
    if (is_contended) contended_.push_back(container.get());
    if (!is_contended) container->EndContention();
    if (gate > Gate::kOpen || container->control->ceiling_bytes > 0) ++container->control->heartbeat;
    const bool is_sampled = is_contended && std::ranges::contains(were_contended, container.get());
    if (!is_sampled || gate != Gate::kBounded) SetGate(*container->control, gate);
  }
  const bool is_sampling = !contended_.empty();
  lock.unlock();
  if (is_sampling && !sampler_) sampler_.emplace(std::bind_front(&Gates::Sample, this));
  if (!is_sampling) sampler_.reset();
}

void Gates::Sample(const std::stop_token& stop) {
  FairShare fair_share;
  std::vector<Contender*> contenders;
  std::vector<bool> is_sampled;
  for (Time last = Clock::now(); !stop.stop_requested();) {
    std::this_thread::sleep_for(1ms);
    const std::scoped_lock lock(mutex_);
    const Time now = Clock::now();
    const double elapsed = std::chrono::duration<double>(now - std::exchange(last, now)).count();
    contenders.clear();
    for (Container* container : contended_) {
      container->Read(now);
      contenders.push_back(&container->contender);
    }
    fair_share.Step(contenders, elapsed);
    is_sampled.assign(sampled_seconds_.size(), false);
    for (Container* container : contended_) {
      for (const auto& [on_card, stored] :
           std::views::zip(container->contender.shares, container->control->cards)) {
        stored.processes.store(static_cast<std::uint64_t>(fair_share.ProcessesOn(on_card.card)),
                               std::memory_order_relaxed);
        if (!is_sampled[on_card.card]) sampled_seconds_[on_card.card] += elapsed;
        is_sampled[on_card.card] = true;
      }
      if (container->contender.is_enforced) SetGate(*container->control, container->contender.gate);
    }
  }
}

std::optional<Gates::Use> Gates::UseOf(const std::string& folder, const std::string& card) const {
  const std::scoped_lock lock(mutex_);
  const auto found = containers_.find(folder);
  const auto number = card_numbers_.find(share::ReadUuid(card));
  if (found == containers_.end() || number == card_numbers_.end() ||
      found->second->terms.mode == Enforcement::kOff)
    return std::nullopt;
  const Container& container = *found->second;
  for (const auto& [on_card, seen, stored] :
       std::views::zip(container.contender.shares, container.seen, container.control->cards)) {
    if (on_card.card != number->second) continue;
    return Use{.stored = &stored,
               .launches = seen.launches,
               .is_followed = container.control->gate > Gate::kOpen,
               .has_work = on_card.HasWork(),
               .sampled_seconds = sampled_seconds_[on_card.card],
               .busy_seconds = on_card.busy};
  }
  return std::nullopt;
}

}  // namespace gpuslice::agent

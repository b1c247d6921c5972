#include "model/quota.h"

#include <ranges>

#include "model/container_group.h"
#include "model/high_water.h"
#include "model/isolation.h"

namespace gpuslice {
namespace {

// More than any node has, and little enough that the sum over a namespace's pods cannot overflow.
constexpr std::int64_t kMostOfOnePod = std::int64_t{1} << 45;

std::int64_t CardCount(const ContainerRequest& container) {
  return static_cast<std::int64_t>(std::min<std::size_t>(container.cards, Node::kMostCards));
}

// The peak of an amount that each container has on each of its cards.
template <class PerCard>
std::int64_t PeakOverCards(const Request& request, PerCard per_card) {
  HighWater<std::int64_t> peak;
  for (const ContainerRequest& container : request.containers)
    peak.Add(per_card(container) * CardCount(container), container.role != Role::kInit);
  return peak.mark();
}

QuotaUse UseOf(const Loads& charge, std::int64_t cards, const Node& node) {
  std::int64_t compute = 0;
  for (const auto& [load, card] : std::views::zip(charge, node.cards))
    compute += (load.pods > 0 && load.memory >= card.size ? 100 : load.compute) * card.mig.compute / 100;
  return {MemoryIn(charge), compute, cards, node};
}

// An init container may reuse another's instance.
QuotaUse LeastUseOfInstances(const Request& request, const Node& node) {
  Bytes memory;
  std::int64_t compute = 0;
  for (const ContainerGroup& group : GroupsOf(request)) {
    if (request.containers[group.containers.back()].role == Role::kInit) continue;
    std::optional<Load> least;
    for (const Card& card : node.cards) {
      const std::optional<MigProfile> profile = ProfileFor(request, group.containers, card, node.units);
      if (!profile) continue;
      if (!least) least = LoadOf(*profile, 0);
      least = {.memory = std::min(least->memory, profile->size),
               .compute = std::min(least->compute, profile->compute)};
    }
    const std::int64_t count = CardCount(request.containers[group.containers.front()]);
    memory += least.value_or(Load()).memory * count;
    compute += least.value_or(Load()).compute * count;
  }
  return {memory, compute, PeakCards(request), node};
}

}  // namespace

QuotaUse::QuotaUse(Bytes memory, std::int64_t compute, std::int64_t cards, const Node& node) {
  const std::int64_t bytes = std::min(memory.count(), kMostOfOnePod);
  const auto in_units_of = [&](Bytes unit) {
    return (bytes + unit.count() - 1) / std::max<std::int64_t>(unit.count(), 1);
  };
  amounts_ = {bytes,
              compute,
              cards,
              node.spellings.contains(Spelling::kHami) ? cards : 0,
              in_units_of(SizeOf(node.units.gpushare)),
              in_units_of(MiB(node.units.volcano_mebibytes))};
}

QuotaUse& QuotaUse::operator+=(const QuotaUse& more) {
  for (const auto& [amount, added] : std::views::zip(amounts_, more.amounts_)) amount += added;
  return *this;
}

QuotaUse& QuotaUse::operator-=(const QuotaUse& less) {
  for (const auto& [amount, taken] : std::views::zip(amounts_, less.amounts_)) amount -= taken;
  return *this;
}

QuotaUse Smaller(QuotaUse a, const QuotaUse& b) {
  for (const auto& [ours, theirs] : std::views::zip(a.amounts_, b.amounts_)) ours = std::min(ours, theirs);
  return a;
}

std::int64_t PeakCards(const Request& request) {
  return PeakOverCards(request, [](const ContainerRequest& it) { return it.is_counted_elsewhere ? 0 : 1; });
}

QuotaUse QuotaUseOf(const Request& request, const Loads& charge, const Node& node) {
  return UseOf(charge, PeakCards(request), node);
}

QuotaUse QuotaUseOf(const Allocation& allocation, const Node& node) {
  return UseOf(allocation.LoadsOn(node), allocation.cards, node);
}

QuotaUse LeastQuotaUse(const Request& request, const Node& node) {
  if (IsIsolated(request)) return LeastUseOfInstances(request, node);
  // A MIG device has only a part of its parent's compute.
  const std::int64_t part =
      std::ranges::min(node.cards | std::views::transform([](const Card& card) { return card.mig.compute; }));
  const auto [smallest, largest] = std::ranges::minmax_element(node.cards, {}, &Card::size);
  const std::int64_t compute = PeakOverCards(request, [&](const ContainerRequest& container) {
    return Resolve(container.memory, largest->size, node.units) >= largest->size
               ? part
               : container.compute * part / 100;
  });
  const Bytes memory = TotalMemory(request, smallest->size, node.units);
  if (!request.is_exclusive || request.containers.empty()) return {memory, compute, PeakCards(request), node};
  const std::int64_t cards = CardCount(std::ranges::max(request.containers, {}, &ContainerRequest::cards));
  return {std::max(memory, smallest->size * cards), part * cards, PeakCards(request), node};
}

QuotaUse MostQuotaUse(const Request& request, const Node& node) {
  const auto [smallest, largest] = std::ranges::minmax_element(node.cards, {}, &Card::size);
  Bytes memory;
  Bytes on_one_card;
  std::int64_t compute = 0;
  std::int64_t cards = 0;
  for (const ContainerRequest& container : request.containers) {
    const Bytes share = std::max(Resolve(container.memory, largest->size, node.units),
                                 request.is_exclusive ? largest->size : Bytes());
    memory += share * CardCount(container);
    on_one_card += share;
    compute += container.compute * CardCount(container);
    cards += CardCount(container);
  }
  return {memory, on_one_card >= smallest->size ? 100 * cards : compute, cards, node};
}

Quotas TightestOf(const std::vector<Quota>& all) {
  Quotas quotas;
  for (const Quota& quota : all) {
    std::vector<QuotaLimit>& kept =
        quotas.try_emplace(quota.ns, Quota{.ns = quota.ns, .name = quota.name}).first->second.limits;
    for (const QuotaLimit& limit : quota.limits) {
      const auto implies = [](const QuotaLimit& a, const QuotaLimit& b) {
        return a.resource == b.resource && a.scope == b.scope && a.hard <= b.hard && a.Most() <= b.Most();
      };
      if (std::ranges::any_of(kept, [&](const QuotaLimit& other) { return implies(other, limit); })) continue;
      std::erase_if(kept, std::bind_front(implies, limit));
      kept.push_back(limit);
    }
  }
  return quotas;
}

bool QuotaLimit::Covers(std::string_view priority_class) const {
  return std::ranges::all_of(scope, [&](const ClassRule& rule) {
    return std::ranges::contains(rule.classes, priority_class) != rule.excludes;
  });
}

void Allowance::Include(const QuotaLimit& limit, const UseByClass& use) {
  Entry& entry = entries.emplace_back(limit);
  for (const auto& [priority_class, amounts] : use)
    entry.used += limit.Covers(priority_class) ? amounts[limit.resource] : 0;
}

void Allowance::Charge(const Pod& pod, const QuotaUse& use) {
  for (auto& [limit, used] : entries)
    used += limit.Covers(pod.priority_class.view()) ? use[limit.resource] : 0;
}

void Allowance::Refund(const Pod& pod, const QuotaUse& use) { Charge(pod, QuotaUse() -= use); }

const Allowance::Entry* Allowance::Exceeded(const QuotaUse& needs) const {
  const auto found =
      std::ranges::find_if(entries, [&](const Entry& it) { return needs[it.limit.resource] > it.Left(); });
  return found != entries.end() ? &*found : nullptr;
}

double Allowance::BorrowedRatio(const QuotaUse& more) const {
  double most = -1;
  for (const auto& [limit, used] : entries) {
    if (limit.borrow_limit == 0) continue;
    most = std::max(most, static_cast<double>(used + more[limit.resource] - limit.hard) /
                              static_cast<double>(std::max<std::int64_t>(limit.hard, 1)));
  }
  return most;
}

}  // namespace gpuslice

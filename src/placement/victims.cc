#include "placement/victims.h"

#include <ranges>

namespace gpuslice {
namespace {

struct Tenant {
  const Pod* pod = nullptr;
  Loads charge;
  DeviceCounts devices;
};

using Tenants = std::vector<const Tenant*>;

auto Severity(const std::ranges::range auto& priorities) {
  std::int64_t highest = std::numeric_limits<std::int64_t>::min();
  std::int64_t sum = 0;
  for (const std::int32_t priority : priorities) {
    highest = std::max<std::int64_t>(highest, priority);
    sum += priority;
  }
  return std::tuple(highest, std::ranges::size(priorities), sum);
}

std::int32_t PriorityOf(const Tenant* tenant) { return tenant->pod->priority; }

class Planner {
 public:
  Planner(const Ledger& ledger, const Account& account, const Pod& pod,
          const std::vector<const Pod*>& reserved, const std::set<std::string>& spared)
      : account_(account),
        pod_(pod),
        judge_(pod, TightestFit(), ledger.AllowanceFor(pod)),
        bare_(EmptyRoom(account.node)) {
    const Node& node = account.node;
    for (const Pod* other : reserved) Occupy(bare_, *other, node);
    for (const Pod* other : ledger.PodsOn(node.name)) {
      if (other->is_ending || other->uid == pod.uid) continue;
      const bool is_bound = ledger.FindPod(other->uid) == other;  // A mere booking cannot be evicted.
      if (is_bound && other->priority < pod.priority && AsksForGpu(*other) && !spared.contains(other->uid)) {
        tenants_.push_back(
            {.pod = other, .charge = ChargeOf(*other, node), .devices = DevicesOn(node, other->request)});
      } else {
        Occupy(bare_, *other, node);
      }
    }
    std::ranges::sort(tenants_, {},
                      [](const Tenant& tenant) { return std::tie(tenant.pod->priority, tenant.pod->uid); });
  }

  std::optional<Eviction> Plan() {
    const std::optional<Tenants> pool = LeastImportantThatSuffice();
    if (!pool) return std::nullopt;
    Tenants best = *pool;
    const auto severity = [](const Tenants& victims) {
      return Severity(victims | std::views::transform(PriorityOf));
    };
    for (std::size_t card = 0; card < account_.node.cards.size(); ++card) {
      if (Tenants victims = ClearingFirst(card, *pool); severity(victims) < severity(best))
        best = std::move(victims);
    }
    SupposeGone(best);
    auto fit = judge_.Place(account_);
    if (!fit) return std::nullopt;
    Eviction eviction{.placed = PlacedOn(pod_, account_.node.name, std::move(fit->placement))};
    for (const Tenant* victim : best) eviction.victims.push_back(*victim->pod);
    return eviction;
  }

 private:
  void SupposeGone(const Tenants& gone) {
    Room room = bare_;
    for (const Tenant& tenant : tenants_) {
      if (std::ranges::contains(gone, &tenant)) continue;
      AddTo(room.booked, tenant.charge);
      for (const auto& [left, taken] : std::views::zip(room.devices_left, tenant.devices)) left -= taken;
    }
    judge_.Suppose(account_, std::move(room));
  }

  bool FitsWithout(const Tenants& gone) {
    SupposeGone(gone);
    return !judge_.WhyNot(account_);
  }

  // Every tenant up to the lowest priority that is enough.
  std::optional<Tenants> LeastImportantThatSuffice() {
    Tenants pool;
    for (const Tenant& tenant : tenants_) {
      if ((pool.empty() || PriorityOf(pool.back()) < tenant.pod->priority) && FitsWithout(pool)) return pool;
      pool.push_back(&tenant);
    }
    return FitsWithout(pool) ? std::optional(pool) : std::nullopt;
  }

  // Clears this card and then the least crowded others, largest pod first, until the pod fits. Then it spares
  // whoever need not go after all.
  Tenants ClearingFirst(std::size_t first, const Tenants& pool) {
    std::vector<Tenants> by_card(account_.node.cards.size());
    for (std::size_t card = 0; card < by_card.size(); ++card) {
      std::ranges::copy_if(pool, std::back_inserter(by_card[card]),
                           [&](const Tenant* tenant) { return tenant->charge[card] != Load{}; });
      std::ranges::stable_sort(by_card[card], std::greater(),
                               [&](const Tenant* tenant) { return tenant->charge[card]; });
    }
    std::swap(by_card.front(), by_card[first]);
    std::ranges::stable_sort(by_card | std::views::drop(1), {}, &Tenants::size);
    Tenants victims;
    for (const Tenant* tenant : by_card | std::views::join) {
      if (std::ranges::contains(victims, tenant)) continue;
      victims.push_back(tenant);
      if (FitsWithout(victims)) return Sparing(std::move(victims));
    }
    return pool;
  }

  Tenants Sparing(Tenants victims) {
    std::ranges::stable_sort(victims, std::greater(), PriorityOf);
    for (const Tenant* tenant : Tenants(victims)) {
      Tenants fewer = victims;
      std::erase(fewer, tenant);
      if (FitsWithout(fewer)) victims = std::move(fewer);
    }
    return victims;
  }

  const Account& account_;
  const Pod& pod_;
  Judge judge_;
  Room bare_;                    // With only the pods that stay in any case.
  std::vector<Tenant> tenants_;  // Those that could be evicted, least important first.
};

}  // namespace

bool IsMilder(const Eviction& a, const Eviction& b) {
  return Severity(a.victims | std::views::transform(&Pod::priority)) <
         Severity(b.victims | std::views::transform(&Pod::priority));
}

std::optional<Eviction> PlanEviction(const Ledger& ledger, const Account& account, const Pod& pod,
                                     const std::vector<const Pod*>& reserved,
                                     const std::set<std::string>& spared) {
  return Planner(ledger, account, pod, reserved, spared).Plan();
}

}  // namespace gpuslice

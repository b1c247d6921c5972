#include "placement/plan/victims.h"

#include <ranges>

namespace gpuslice {
namespace {

struct Tenant {
  const Pod* pod = nullptr;
  Loads charge;
  DeviceCounts devices;
  const Protection* protection = nullptr;
  Loss loss = Loss::kNotRecreated;
};

using Tenants = std::vector<const Tenant*>;

Severity SeverityOf(const Tenants& victims) {
  Severity severity;
  for (const Tenant* victim : victims)
    severity.Add(victim->pod->priority, victim->loss, MemoryIn(victim->charge));
  return severity;
}

// Whether its protection forbids evicting this one of the victims with the others.
bool IsOverBudget(const Tenant& victim, const Tenants& victims) {
  return victim.protection != nullptr && std::ranges::count(victims, victim.protection, &Tenant::protection) >
                                             victim.protection->evictions_allowed;
}

class Planner {
 public:
  Planner(const Ledger& ledger, const Account& account, const Pod& pod,
          const std::vector<const Pod*>& reserved)
      : account_(account), pod_(pod), judge_(pod, TightestFit()), bare_(EmptyRoom(account.node)) {
    const Node& node = account.node;
    for (const Pod* other : reserved) Occupy(bare_, *other, node);
    for (const Pod* other : ledger.PodsOn(node.name)) {
      if (other->is_ending || other->uid == pod.uid) continue;
      const bool is_bound = ledger.FindPod(other->uid) == other;  // A mere booking cannot be evicted.
      if (is_bound && MayEvict(pod, *other)) {
        tenants_.push_back(
            {.pod = other, .charge = ChargeOf(*other, node), .devices = DevicesOn(node, other->request)});
      } else {
        Occupy(bare_, *other, node);
      }
    }
    std::ranges::sort(tenants_, {},
                      [](const Tenant& tenant) { return std::tie(tenant.pod->priority, tenant.pod->uid); });
  }

  std::expected<Eviction, std::set<Protection>> Plan(const VictimFacts& facts) {
    judge_.Suppose(account_, bare_);
    if (judge_.WhyNot(account_)) return std::unexpected(std::set<Protection>());
    for (Tenant& tenant : tenants_) {
      tenant.protection = facts.protection(*tenant.pod);
      tenant.loss = facts.loss(*tenant.pod);
    }
    const std::optional<Tenants> victims = Mildest();
    if (!victims) return std::unexpected(ProtectionsInTheWay());
    const Room room = RoomWithout(*victims);
    judge_.Suppose(account_, room);
    auto fit = judge_.Place(account_);
    if (!fit) return std::unexpected(std::set<Protection>());
    Eviction eviction{.placed = PlacedOn(pod_, account_.node.name, std::move(fit->placement)),
                      .severity = SeverityOf(*victims),
                      .has_host_room = Covers(room.free, pod_.request.host)};
    for (const Tenant* victim : *victims) eviction.victims.push_back(*victim->pod);
    return eviction;
  }

 private:
  [[nodiscard]] Room RoomWithout(const Tenants& gone) const {
    std::vector<bool> is_gone(tenants_.size());
    for (const Tenant* tenant : gone) is_gone[static_cast<std::size_t>(tenant - tenants_.data())] = true;
    Room room = bare_;
    for (const auto& [tenant, has_gone] : std::views::zip(tenants_, is_gone)) {
      if (has_gone) continue;
      AddTo(room.booked, tenant.charge);
      room.free = room.free - tenant.pod->request.host;
      for (const auto& [left, taken] : std::views::zip(room.devices_left, tenant.devices)) left -= taken;
    }
    return room;
  }

  bool FitsWithout(const Tenants& gone) {
    judge_.Suppose(account_, RoomWithout(gone));
    return !judge_.WhyNot(account_);
  }

  [[nodiscard]] bool Forbids(const Tenant& victim, const Tenants& victims) const {
    return heeds_protections_ && IsOverBudget(victim, victims);
  }

  // It lets in one priority after another, until the pool has a set that will do.
  std::optional<Tenants> Mildest() {
    Tenants pool;
    if (FitsWithout(pool)) return pool;
    for (const auto level : tenants_ | std::views::chunk_by([](const Tenant& a, const Tenant& b) {
                              return a.pod->priority == b.pod->priority;
                            })) {
      for (const Tenant& tenant : level) {
        if (!Forbids(tenant, {&tenant})) pool.push_back(&tenant);
      }
      if (auto victims = FitsWithout(pool) ? MildestOf(pool) : std::nullopt) return victims;
    }
    return std::nullopt;
  }

  std::optional<Tenants> MildestOf(const Tenants& pool) {
    std::optional<Tenants> best;
    for (std::size_t card = 0; card < account_.node.cards.size(); ++card) {
      if (std::ranges::all_of(pool, [&](const Tenant* tenant) { return tenant->charge[card] == Load{}; }))
        continue;
      // Small pods that lose little can use up a budget that a large one would have been enough for.
      const auto victims =
          ClearingFirst(card, pool, true).or_else([&] { return ClearingFirst(card, pool, false); });
      if (victims && (!best || SeverityOf(*victims) < SeverityOf(*best))) best = victims;
    }
    return best.transform([&](const Tenants& victims) { return Exchanging(victims, pool); });
  }

  // Clears this card and then the least crowded others, until the pod fits. On each it takes the largest pods
  // first, and `by_loss` those that lose least before them. Then it spares whoever need not go after all.
  std::optional<Tenants> ClearingFirst(std::size_t first, const Tenants& pool, bool by_loss) {
    std::vector<Tenants> by_card(account_.node.cards.size());
    for (std::size_t card = 0; card < by_card.size(); ++card) {
      std::ranges::copy_if(pool, std::back_inserter(by_card[card]),
                           [&](const Tenant* tenant) { return tenant->charge[card] != Load{}; });
      std::ranges::stable_sort(by_card[card], std::greater(),
                               [&](const Tenant* tenant) { return tenant->charge[card]; });
      if (by_loss) std::ranges::stable_sort(by_card[card], {}, &Tenant::loss);
    }
    std::swap(by_card.front(), by_card[first]);
    std::ranges::stable_sort(by_card | std::views::drop(1), {}, &Tenants::size);
    Tenants victims;
    for (const Tenant* tenant : by_card | std::views::join) {
      if (std::ranges::contains(victims, tenant)) continue;
      victims.push_back(tenant);
      if (Forbids(*tenant, victims)) {
        victims.pop_back();
      } else if (FitsWithout(victims)) {
        return Sparing(std::move(victims));
      }
    }
    return std::nullopt;
  }

  // The last to be taken are the smallest, and those that lose most.
  Tenants Sparing(Tenants victims) {
    for (const Tenant* tenant : Tenants(victims.rbegin(), victims.rend())) {
      Tenants fewer = victims;
      std::erase(fewer, tenant);
      if (FitsWithout(fewer)) victims = std::move(fewer);
    }
    return victims;
  }

  // Puts a smaller or less important pod in a victim's place, wherever that will do as well.
  Tenants Exchanging(Tenants victims, const Tenants& pool) {
    for (const Tenant*& victim : victims) {
      for (const Tenant* other : pool) {
        if (std::ranges::contains(victims, other) || SeverityOf({other}) >= SeverityOf({victim})) continue;
        const Severity before = SeverityOf(victims);
        const Tenant* spared = std::exchange(victim, other);
        if (SeverityOf(victims) > before || Forbids(*other, victims) || !FitsWithout(victims))
          victim = spared;
      }
    }
    return victims;
  }

  std::set<Protection> ProtectionsInTheWay() {
    heeds_protections_ = false;
    const Tenants victims = Mildest().value_or(Tenants());
    std::set<Protection> protections;
    for (const Tenant* victim : victims) {
      if (IsOverBudget(*victim, victims)) protections.insert(*victim->protection);
    }
    return protections;
  }

  const Account& account_;
  const Pod& pod_;
  Judge judge_;
  Room bare_;                    // With only the pods that stay in any case.
  std::vector<Tenant> tenants_;  // Those that could be evicted, least important first.
  bool heeds_protections_ = true;
};

}  // namespace

void Severity::Add(std::int32_t priority, Loss loss, Bytes booked) {
  highest_priority = std::max<std::int64_t>(highest_priority, priority);
  not_recreated += loss == Loss::kNotRecreated ? 1 : 0;
  waiting_for_room += loss == Loss::kWaitsForRoom ? 1 : 0;
  ++count;
  priorities += priority;
  memory += booked;
}

std::expected<Eviction, std::set<Protection>> PlanEviction(const Ledger& ledger, const Account& account,
                                                           const Pod& pod,
                                                           const std::vector<const Pod*>& reserved,
                                                           const VictimFacts& facts) {
  return Planner(ledger, account, pod, reserved).Plan(facts);
}

bool MayEvict(const Pod& pod, const Pod& other) {
  return other.priority < pod.priority && AsksForGpu(other) && other.owner != Owner::kKubelet;
}

}  // namespace gpuslice

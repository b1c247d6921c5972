#include "placement/plan/victims.h"

#include <ranges>

namespace gpuslice {
namespace {

// A group with what it has on this node.
struct Evictable : VictimGroup {
  Loads charge;
  absl::InlinedVector<const Allocation*, 1> here;
  Loss loss = Loss::kNotRecreated;

  [[nodiscard]] auto Level() const { return std::pair(rank, seniority); }
};

using Evictables = std::vector<const Evictable*>;

Severity SeverityOf(const Evictables& victims) {
  Severity severity;
  for (const Evictable* victim : victims) severity.Add(*victim, victim->loss, MemoryIn(victim->charge));
  return severity;
}

absl::InlinedVector<const VictimGroup*, 8> GroupsIn(const Evictables& victims) {
  return {victims.begin(), victims.end()};
}

class Planner {
 public:
  Planner(const NodeInfo& info, const Pod& pod, VictimRules& rules)
      : info_(info), pod_(pod), rules_(rules), filter_(pod, TightestFit()), bare_(EmptyOccupancy(info.node)) {
    for (const Allocation& allocation : info.allocations) {
      const Pod& other = allocation.owner.pod();
      if (other.is_ending || other.uid == pod.uid) continue;
      if (std::optional<VictimGroup> group = rules.Judge(allocation, info.node)) {
        Include(std::move(*group), allocation);
      } else {
        Occupy(bare_, allocation);
      }
    }
    std::ranges::sort(evictables_, {}, [](const Evictable& evictable) {
      return std::pair(evictable.Level(), std::string_view(evictable.pods.front().owner.uid()));
    });
  }

  std::expected<Eviction, std::set<Protection>> Plan(absl::FunctionRef<Loss(const Pod&)> loss_of) {
    filter_.Suppose(info_, bare_);
    if (filter_.WhyNot(info_)) return std::unexpected(std::set<Protection>());
    for (Evictable& evictable : evictables_) {
      rules_.FindProtections(evictable);
      evictable.loss = loss_of(evictable.here.front()->owner.pod());
    }
    const std::optional<Evictables> victims = Mildest();
    if (!victims) return std::unexpected(ProtectionsInTheWay());
    const Occupancy occupancy = OccupancyWithout(*victims);
    filter_.Suppose(info_, occupancy);
    auto fit = filter_.Place(info_);
    if (!fit) return std::unexpected(std::set<Protection>());
    Eviction eviction{.placed = PlacedOn(pod_, info_.node.name, std::move(fit->placement)),
                      .severity = SeverityOf(*victims),
                      .has_host_room = Covers(occupancy.free, pod_.request.host)};
    for (const Evictable* victim : *victims) eviction.victims.append_range(victim->pods);
    return eviction;
  }

 private:
  void Include(VictimGroup group, const Allocation& allocation) {
    const auto is_same = [&](const Evictable& it) {
      return it.pods.front().owner == group.pods.front().owner;
    };
    auto found = group.pods.size() > 1 ? std::ranges::find_if(evictables_, is_same) : evictables_.end();
    if (found == evictables_.end())
      found = evictables_.insert(found, Evictable{std::move(group), Loads(info_.node.cards.size())});
    AddTo(found->charge, allocation.LoadsOn(info_.node));
    found->here.push_back(&allocation);
  }

  [[nodiscard]] Occupancy OccupancyWithout(const Evictables& gone) const {
    std::vector<bool> is_gone(evictables_.size());
    for (const Evictable* evictable : gone)
      is_gone[static_cast<std::size_t>(evictable - evictables_.data())] = true;
    Occupancy occupancy = bare_;
    for (const auto& [evictable, has_gone] : std::views::zip(evictables_, is_gone)) {
      if (has_gone) continue;
      for (const Allocation* allocation : evictable.here) Occupy(occupancy, *allocation);
    }
    return occupancy;
  }

  bool FitsWithout(const Evictables& gone) {
    filter_.Suppose(info_, OccupancyWithout(gone));
    return !filter_.WhyNot(info_);
  }

  [[nodiscard]] bool Forbids(const Evictable& victim, const Evictables& victims) const {
    const auto all = GroupsIn(victims);
    return rules_.LeavesTooLittle(victim, all) ||
           (heeds_protections_ && rules_.ProtectionAgainst(victim, all) != nullptr);
  }

  // It lets in one priority after another, until the pool has a set that will do.
  std::optional<Evictables> Mildest() {
    Evictables pool;
    if (FitsWithout(pool)) return pool;
    for (const auto level : evictables_ | std::views::chunk_by([](const Evictable& a, const Evictable& b) {
                              return a.Level() == b.Level();
                            })) {
      for (const Evictable& evictable : level) {
        if (!Forbids(evictable, {&evictable})) pool.push_back(&evictable);
      }
      if (auto victims = FitsWithout(pool) ? MildestOf(pool) : std::nullopt) return victims;
    }
    return std::nullopt;
  }

  std::optional<Evictables> MildestOf(const Evictables& pool) {
    std::optional<Evictables> best;
    for (std::size_t card = 0; card < info_.node.cards.size(); ++card) {
      if (std::ranges::all_of(pool,
                              [&](const Evictable* evictable) { return evictable->charge[card] == Load{}; }))
        continue;
      // Small pods that lose little can use up a budget that a large one would have been enough for.
      const auto victims =
          ClearingFirst(card, pool, true).or_else([&] { return ClearingFirst(card, pool, false); });
      if (victims && (!best || SeverityOf(*victims) < SeverityOf(*best))) best = victims;
    }
    return best.transform([&](const Evictables& victims) { return Exchanging(victims, pool); });
  }

  // Clears this card and then the least crowded others, until the pod fits. On each it takes the largest pods
  // first, and `by_loss` those that lose least before them. Then it spares whoever need not go after all.
  std::optional<Evictables> ClearingFirst(std::size_t first, const Evictables& pool, bool by_loss) {
    std::vector<Evictables> by_card(info_.node.cards.size());
    for (std::size_t card = 0; card < by_card.size(); ++card) {
      std::ranges::copy_if(pool, std::back_inserter(by_card[card]),
                           [&](const Evictable* evictable) { return evictable->charge[card] != Load{}; });
      std::ranges::stable_sort(by_card[card], std::greater(),
                               [&](const Evictable* evictable) { return evictable->charge[card]; });
      if (by_loss) std::ranges::stable_sort(by_card[card], {}, &Evictable::loss);
    }
    std::swap(by_card.front(), by_card[first]);
    std::ranges::stable_sort(by_card | std::views::drop(1), {}, &Evictables::size);
    Evictables victims;
    for (const Evictable* evictable : by_card | std::views::join) {
      if (std::ranges::contains(victims, evictable)) continue;
      victims.push_back(evictable);
      if (Forbids(*evictable, victims)) {
        victims.pop_back();
      } else if (FitsWithout(victims)) {
        return Sparing(std::move(victims));
      }
    }
    return std::nullopt;
  }

  // The last to be taken are the smallest, and those that lose most.
  Evictables Sparing(Evictables victims) {
    for (const Evictable* evictable : Evictables(victims.rbegin(), victims.rend())) {
      Evictables fewer = victims;
      std::erase(fewer, evictable);
      if (FitsWithout(fewer)) victims = std::move(fewer);
    }
    return victims;
  }

  // Puts a smaller or less important pod in a victim's place, wherever that will do as well.
  Evictables Exchanging(Evictables victims, const Evictables& pool) {
    for (const Evictable*& victim : victims) {
      for (const Evictable* other : pool) {
        if (std::ranges::contains(victims, other) || SeverityOf({other}) >= SeverityOf({victim})) continue;
        const Severity before = SeverityOf(victims);
        const Evictable* spared = std::exchange(victim, other);
        if (SeverityOf(victims) > before || Forbids(*other, victims) || !FitsWithout(victims))
          victim = spared;
      }
    }
    return victims;
  }

  std::set<Protection> ProtectionsInTheWay() {
    heeds_protections_ = false;
    const Evictables victims = Mildest().value_or(Evictables());
    std::set<Protection> protections;
    for (const Evictable* victim : victims) {
      if (const Protection* its = rules_.ProtectionAgainst(*victim, GroupsIn(victims)))
        protections.insert(*its);
    }
    return protections;
  }

  const NodeInfo& info_;
  const Pod& pod_;
  VictimRules& rules_;
  NodeFilter filter_;
  Occupancy bare_;                     // With only the pods that stay in any case.
  std::vector<Evictable> evictables_;  // Those that could be evicted, least important first.
  bool heeds_protections_ = true;
};

}  // namespace

void Severity::Add(std::int64_t priority, Loss loss, Bytes booked) {
  highest_priority = std::max(highest_priority, priority);
  not_recreated += loss == Loss::kNotRecreated ? 1 : 0;
  waiting_for_room += loss == Loss::kWaitsForRoom ? 1 : 0;
  ++count;
  priorities += priority;
  memory += booked;
}

void Severity::Add(const VictimGroup& group, Loss loss, Bytes booked) {
  seniority = std::max(seniority, group.seniority);
  for (std::size_t pod = 0; pod < group.pods.size(); ++pod)
    Add(group.rank, loss, pod == 0 ? booked : Bytes());
}

std::expected<Eviction, std::set<Protection>> PlanEviction(const NodeInfo& info, const Pod& pod,
                                                           VictimRules& rules,
                                                           absl::FunctionRef<Loss(const Pod&)> loss_of) {
  return Planner(info, pod, rules).Plan(loss_of);
}

}  // namespace gpuslice

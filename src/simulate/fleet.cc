#include "simulate/fleet.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "placement/score/policy.h"
#include "simulate/node_chooser.h"
#include "simulate/totals_needed.h"

namespace gpuslice::simulate {
namespace {

// In arrivals that are replayed. A fleet that works is always found, however much that takes.
constexpr double kMostFleetWork = 1'000'000;
constexpr double kWorkOfOneReplay = 500;
constexpr std::size_t kMostFleetsListed = 200'000;
constexpr std::size_t kMostTypesPreferred = 4;

using NodeCounts = std::vector<std::size_t>;  // One for each type.

void AddNodes(const std::vector<Machine>& types, const NodeCounts& counts, std::vector<Machine>& machines) {
  std::set<std::string> taken;
  for (const Machine& machine : machines) taken.insert(machine.node.name);
  for (const auto& [type, count] : std::views::zip(types, counts)) {
    for (std::size_t added = 0, serial = 0; added < count; ++serial) {
      const std::string name = fmt::format("{}-{}", type.node.name, serial);
      if (!taken.insert(name).second) continue;
      machines.push_back(Named(type, name));
      ++added;
    }
  }
}

bool HasNodeFor(NodeChooser& sites, const Job& job) {
  const Pod pod{.request = *job.request};
  NodeFilter filter(pod, TightestFit());
  return sites.Best(pod, job.spec.get(), [&](const NodeInfo& info) { return filter.Cost(info); }) != nullptr;
}

bool HasRoomIn(const Workload& nodes, const Job& job) {
  const Snapshot start = StartOf(nodes);
  NodeChooser sites(nodes.machines, start, std::nullopt);
  return HasNodeFor(sites, job);
}

// Takes the jobs that fit no node even alone out of the workload, each with its gang, and returns their
// names.
std::vector<std::string> RemoveHopelessJobs(Workload& workload) {
  Workload trial{.machines = workload.machines, .running = workload.running};
  NodeCounts one_of_each;
  for (const Machine& type : workload.node_types) one_of_each.push_back(std::min<std::size_t>(type.most, 1));
  AddNodes(workload.node_types, one_of_each, trial.machines);
  const Snapshot start = StartOf(trial);
  NodeChooser sites(trial.machines, start, std::nullopt);
  const auto fits = [&](const Job& job) { return HasNodeFor(sites, job); };
  std::vector<Job> kept;
  std::vector<std::string> names;
  for (std::span rest(workload.jobs); !rest.empty(); rest = rest.subspan(rest.front().together)) {
    const std::span together = rest.first(rest.front().together);
    if (std::ranges::all_of(together, fits)) {
      kept.append_range(together);
    } else {
      names.append_range(together | std::views::transform(&Job::name));
    }
  }
  workload.jobs = std::move(kept);
  return names;
}

class FleetSearch {
 public:
  FleetSearch(Workload workload, Goal goal, const Rules& rules, const std::function<void(double)>& progress)
      : trial_(std::move(workload)),
        types_(std::move(trial_.node_types)),
        given_(trial_.machines.size()),
        goal_(goal),
        rules_(rules),
        progress_(progress),
        arrivals_(ArrivalsOf(trial_, Protocol::kFileOrder, 0).value()),
        needed_(trial_, types_, arrivals_) {
    for (const Machine& type : types_) most_.push_back(std::min(type.most, trial_.jobs.size()));
  }

  Result<NodeCounts> Run() {
    const Result<NodeCounts> plenty = Plenty();
    if (!plenty) return plenty;
    best_ = *plenty;
    std::vector<std::size_t> order = BestFirst();
    for (std::size_t first = 0; first < std::min(order.size(), kMostTypesPreferred); ++first) {
      std::swap(order.front(), order[first]);
      if (const std::optional<NodeCounts> grown = Grown(order)) Keep(*grown);
    }
    best_ = Trimmed(best_);
    for (bool has_gained = true; has_gained && HasWorkLeft();) has_gained = Exchange();
    is_proven_ = TryEveryBetterFleet();
    return best_;
  }

  [[nodiscard]] bool is_proven() const { return is_proven_; }

 private:
  using Cost = std::pair<double, double>;

  [[nodiscard]] Cost CostOfOne(std::size_t type) const {
    // In whole millionths, so that sums are exact.
    const double price = std::round(1e6 * types_[type].price.value_or(0));
    const double tie = types_[type].price ? price : static_cast<double>(types_[type].node.cards.size());
    return goal_ == Goal::kPrice ? Cost(price, 1) : Cost(1, tie);
  }

  [[nodiscard]] Cost CostOf(const NodeCounts& counts) const {
    Cost cost;
    for (std::size_t type = 0; type < counts.size(); ++type) {
      cost.first += CostOfOne(type).first * static_cast<double>(counts[type]);
      cost.second += CostOfOne(type).second * static_cast<double>(counts[type]);
    }
    return cost;
  }

  // By what it would cost to meet the totals with that type alone.
  [[nodiscard]] std::vector<std::size_t> BestFirst() const {
    std::vector<std::size_t> order(std::from_range, std::views::iota(std::size_t{0}, types_.size()));
    std::ranges::stable_sort(order, {},
                             [&](std::size_t type) { return CostOfOne(type).first * needed_.NodesOf(type); });
    return order;
  }

  [[nodiscard]] bool HasWorkLeft() const { return work_ < kMostFleetWork; }

  bool Works(const NodeCounts& counts) {
    return needed_.AreMetBy(counts) && PodsPlacedOn(counts) == arrivals_.size();
  }

  // Before the first that is refused, or that has another evicted.
  std::size_t PodsPlacedOn(const NodeCounts& counts) {
    if (given_ + std::reduce(counts.begin(), counts.end()) > kMostNodes) return 0;
    const auto [entry, is_new] = known_.try_emplace(counts);
    if (!is_new) return entry->second;
    trial_.machines.resize(given_);
    AddNodes(types_, counts, trial_.machines);
    const simulate::Run run = Replay(trial_, StartOf(trial_), arrivals_, rules_, [](std::size_t) {});
    work_ += kWorkOfOneReplay + static_cast<double>(run.allocated_percent.size());
    progress_(std::min(work_ / kMostFleetWork, 1.0));
    if (!run.refused.empty())
      failure_ = fmt::format("{} is not placed. {}", run.refused.front(), run.first_refusal);
    if (!run.evicted.empty()) failure_ = run.evicted.front() + " is evicted";
    return entry->second = run.placed.size() - (run.evicted.empty() ? 0 : 1);
  }

  Result<NodeCounts> Plenty() {
    for (std::size_t count = 0; count <= 2 * kMostNodes; count = std::max<std::size_t>(2 * count, 1)) {
      NodeCounts counts;
      for (const std::size_t most : most_) counts.push_back(std::min(count, most));
      if (Works(counts)) return counts;
    }
    if (failure_.empty()) {
      return DoesNotFitError("the pods ask for more than all the nodes that can be had",
                             "raise the types' counts, or add a type");
    }
    return DoesNotFitError("no fleet runs all the pods: with every node that can be had, " + failure_);
  }

  // The fleet works. More nodes are taken never to do harm, which is nearly so.
  NodeCounts WithFewest(NodeCounts counts, std::size_t type) {
    for (std::size_t too_few = 0; too_few < counts[type] && HasWorkLeft();) {
      NodeCounts fewer = counts;
      fewer[type] = too_few == 0 ? 0 : std::midpoint(too_few, counts[type] - 1);
      if (Works(fewer)) {
        counts = std::move(fewer);
      } else {
        too_few = fewer[type] + 1;
      }
    }
    return counts;
  }

  NodeCounts Trimmed(NodeCounts counts) {
    for (const std::size_t type : BestFirst() | std::views::reverse)
      counts = WithFewest(std::move(counts), type);
    return counts;
  }

  bool Keep(NodeCounts counts) {
    if (CostOf(counts) >= CostOf(best_)) return false;
    best_ = std::move(counts);
    return true;
  }

  // For each pod that is refused, it adds nodes of the first type in `order` that holds the pod: as many as
  // that type would need if the rest of the pods were like those so far.
  std::optional<NodeCounts> Grown(const std::vector<std::size_t>& order) {
    NodeCounts counts(types_.size());
    while (HasWorkLeft() && CostOf(counts) < CostOf(best_)) {
      const std::size_t placed = PodsPlacedOn(counts);
      if (placed == arrivals_.size()) return counts;
      const auto next = std::ranges::find_if(order, [&](std::size_t type) {
        return counts[type] < most_[type] && HasRoomIn({.machines = {types_[type]}}, trial_.jobs[placed]);
      });
      if (next == order.end()) break;
      const std::size_t count = counts[*next];
      const std::size_t in_proportion =
          std::min(count * arrivals_.size() / std::max<std::size_t>(placed, 1), 8 * count);
      counts[*next] = std::min(std::max(in_proportion, count + 1 + (count / 50)), most_[*next]);
    }
    return std::nullopt;
  }

  [[nodiscard]] std::size_t Affordable(std::size_t type, double cost) const {
    const double each = CostOfOne(type).first;
    const auto most = static_cast<double>(most_[type]);
    return static_cast<std::size_t>(each > 0 ? std::min(std::floor(cost / each), most) : most);
  }

  // Gives up some nodes of one type for those of another that cost no more. It returns whether that gained.
  bool Exchange() {
    const std::vector<std::size_t> order = BestFirst();
    bool has_gained = false;
    for (const auto& [from, to] : std::views::cartesian_product(order | std::views::reverse, order)) {
      for (std::size_t step = best_[from]; from != to && step > 0 && HasWorkLeft(); step /= 2) {
        NodeCounts other = best_;
        other[from] -= std::min(step, other[from]);
        other[to] =
            std::min(other[to] + Affordable(to, CostOf(best_).first - CostOf(other).first), most_[to]);
        has_gained = (Works(other) && Keep(WithFewest(other, to))) || has_gained;
      }
    }
    return has_gained;
  }

  // It returns whether that was done to the end.
  bool TryEveryBetterFleet() {
    std::vector<NodeCounts> better;
    NodeCounts counts(types_.size());
    // It counts up like an odometer, on which a digit rolls over where the fleet would be no better.
    for (std::size_t listed = 0, type = 0; type < counts.size() && CostOf(counts) < CostOf(best_); ++listed) {
      if (listed == kMostFleetsListed) return false;
      if (needed_.AreMetBy(counts)) better.push_back(counts);
      for (type = 0;
           type < counts.size() && (++counts[type] > most_[type] || CostOf(counts) >= CostOf(best_)); ++type)
        counts[type] = 0;
    }
    std::ranges::stable_sort(better, {}, [&](const NodeCounts& it) { return CostOf(it); });
    for (const NodeCounts& fleet : better) {
      if (!HasWorkLeft()) return false;
      if (Works(fleet)) return Keep(fleet);
    }
    return true;
  }

  Workload trial_;
  const std::vector<Machine> types_;
  const std::size_t given_;  // The nodes that are there already.
  const Goal goal_;
  const Rules& rules_;
  const std::function<void(double)>& progress_;
  const std::vector<Arrival> arrivals_;
  const TotalsNeeded needed_;
  NodeCounts most_;
  NodeCounts best_;
  std::map<NodeCounts, std::size_t> known_;
  std::string failure_;  // Of the last replay that failed.
  double work_ = 0;
  bool is_proven_ = false;
};

}  // namespace

Result<Fleet> AddBestFleet(Workload& workload, Goal goal, Rules rules,
                           const std::function<void(double)>& progress) {
  rules.stops_at_failure = true;
  Workload possible = workload;
  Fleet fleet{.goal = goal, .left_out = RemoveHopelessJobs(possible)};
  FleetSearch search(std::move(possible), goal, rules, progress);
  return search.Run().transform([&](const NodeCounts& counts) {
    fleet.is_proven = search.is_proven();
    for (const auto& [type, count] : std::views::zip(workload.node_types, counts)) {
      if (count > 0) {
        fleet.entries.push_back(
            {.type = type.node.name, .count = count, .cards = type.node.cards.size(), .price = type.price});
      }
    }
    AddNodes(workload.node_types, counts, workload.machines);
    return std::move(fleet);
  });
}

}  // namespace gpuslice::simulate

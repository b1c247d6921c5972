#include "simulate/replay.h"

#include <absl/container/node_hash_map.h>
#include <fmt/format.h>

#include "placement/plan/move_budget.h"
#include "report/pending/move_advice.h"
#include "simulate/baselines.h"
#include "simulate/manifests.h"
#include "simulate/node_chooser.h"

namespace gpuslice::simulate {
namespace {

// A replay has no clock, so the pods that are placed refill the budget in its place.
constexpr double kMovesForEachPodPlaced = 0.05;

constexpr std::size_t kMostFailuresKept = 256;

const Protection* Unprotected(const Pod& /*pod*/) { return nullptr; }

class Arena {
 public:
  Arena(const Workload& workload, const Snapshot& start, const Rules& rules)
      : workload_(workload),
        rules_(rules),
        policy_(PolicyNamed(rules.policy)),
        cluster_(start.Fork()),
        chooser_(workload.machines, cluster_, policy_ ? std::nullopt : std::optional(rules.seed)),
        capacity_(CapacityOf(workload)) {
    if (!policy_) policy_ = BaselineNamed(rules.policy, workload.jobs);
    for (const Pod& pod : workload.running) {
      if (!AsksForGpu(pod)) continue;
      turnover_.arrived.push_back(&pod);
      stays_[pod.uid] = {.name = FullName(pod), .spec = JobLike(pod).spec, .node = pod.node};
      lowest_priority_ = std::min(lowest_priority_, pod.priority);
    }
    std::ranges::sort(turnover_.arrived, {}, &Pod::uid);  // As the scheduler meets them.
    cluster_.ForEachNodeInfo([&](const NodeInfo& info) { allocated_ += MemoryIn(info.occupancy.booked); });
    cluster_.SetQuotas(TightestOf(workload.quotas));
  }

  [[nodiscard]] double AllocatedPercent() const {
    return capacity_ > Bytes() ? 100 * Mebibytes(allocated_) / Mebibytes(capacity_) : 0;
  }

  // One pod, or all of a gang. The policy also learns from a pod that fits nowhere, as it does from a Pending
  // one.
  void Offer(std::span<const Arrival> together, Run& run) {
    std::vector<Pod> pods;
    for (const Arrival& arrival : together) pods.push_back(Arrive(arrival));
    for (const Pod& pod : pods) {
      if (AsksForGpu(pod)) turnover_.arrived.push_back(&pod);
    }
    policy_->Learn(std::exchange(turnover_, {}), cluster_);
    const std::string refusal = PlaceAll(pods, run.refused.empty());
    const bool is_placed =
        !stays_.at(pods.back().uid).node.empty() || MoveFor(pods, run) || EvictFor(pods, run);
    if (!is_placed && run.refused.empty()) run.first_refusal = refusal;
    for (const Pod& pod : pods) {
      if (is_placed) run.placed.push_back(WhereIs(pod.uid));
      if (!is_placed) run.refused.push_back(stays_.at(pod.uid).name);
    }
    if (is_placed) budget_.Refill(kMovesForEachPodPlaced * static_cast<double>(pods.size()));
  }

  void Remove(std::size_t arrival) {
    const std::string uid = std::to_string(arrival);
    turnover_.left += stays_.at(uid).asks_for_gpu ? 1 : 0;
    Unbind(uid);
  }

 private:
  struct Stay {
    std::string name;
    std::shared_ptr<const Json> spec;
    bool asks_for_gpu = true;
    std::string node;  // These two are of a pod that has a node.
    std::vector<int> cards;
  };

  // Its UID is its position among the arrivals.
  Pod Arrive(const Arrival& arrival) {
    const Job& job = workload_.jobs[arrival.job];
    Pod pod{.uid = std::to_string(arrivals_),
            .ns = job.ns,
            .may_preempt = job.may_preempt,
            .priority = job.priority,
            .created = arrivals_++,
            .has_opaque_rules = job.has_opaque_rules,
            .restraint = job.member ? Restraint::kGang : job.restraint,
            .request = *job.request};
    if (job.member) {
      pod.member =
          std::make_shared<const Membership>(fmt::format("{}#{}", job.member->gang, arrival.copy), 0);
    }
    stays_[pod.uid] = {
        .name = arrival.copy == 0 ? job.name : fmt::format("{}#{}", job.name, arrival.copy + 1),
        .spec = job.spec,
        .asks_for_gpu = AsksForGpu(pod)};
    return pod;
  }

  [[nodiscard]] const Json* SpecOf(const Pod& pod) const { return stays_.at(pod.uid).spec.get(); }

  [[nodiscard]] Run::Placed WhereIs(const std::string& uid) const {
    const Stay& stay = stays_.at(uid);
    return {.pod = stay.name, .node = stay.node, .cards = stay.cards};
  }

  // All or none. It returns why not, if asked to.
  std::string PlaceAll(const std::vector<Pod>& pods, bool explains) {
    for (const Pod& pod : pods) {
      NodeFilter filter(pod, *policy_, cluster_.AllowanceOf(pod));
      const bool is_steered = rules_.steers_other_pods || AsksForGpu(pod);
      const NodeInfo* best = chooser_.Best(pod, SpecOf(pod), [&](const NodeInfo& info) {
        const std::optional<double> cost =
            is_steered ? filter.Cost(info) : StockCost(info.occupancy, pod.request.host);
        return cost && filter.allowance() && filter.WhyNot(info) ? std::nullopt : cost;
      });
      if (best != nullptr) {
        Bind(PlacedOn(pod, best->node.name, filter.Place(*best).value().placement));
        continue;
      }
      const std::string why = explains ? chooser_.Explain(pod, SpecOf(pod), filter) : "";
      for (const Pod& other : pods) Unbind(other.uid);
      return pods.size() == 1 ? why
                              : fmt::format("Only {} of its group's {} pods fit. {}", &pod - pods.data(),
                                            pods.size(), why);
    }
    return "";
  }

  GangInput InputFor(const std::vector<Pod>& pods, const std::vector<std::size_t>& nodes) {
    GangInput input{.cluster = cluster_.Fork(), .needed = pods.size()};
    for (const Pod& pod : pods) {
      const Json* spec = SpecOf(pod);
      GangMember& member = input.members.emplace_back(GangMember{.owner = Owner(pod)});
      std::ranges::copy_if(nodes, std::back_inserter(member.nodes), [&](std::size_t node) {
        return chooser_.Allows(spec, *cluster_.NodeInfoNumbered(node));
      });
    }
    return input;
  }

  bool MoveFor(const std::vector<Pod>& pods, Run& run) {
    if (!rules_.defragments || !std::ranges::all_of(pods, AsksForGpu) || !pods.front().may_preempt)
      return false;
    const std::size_t most_moves = budget_.MostMovesFor(pods, cluster_);
    const auto is_like = [&](const Pod& failed) {
      return failed.request == pods.front().request && failed.priority >= pods.front().priority &&
             failed.ns == pods.front().ns && SpecOf(failed) == SpecOf(pods.front());
    };
    if (most_moves == 0 || std::ranges::any_of(without_moves_, is_like)) return false;
    const std::vector<std::size_t> nodes = chooser_.Sample();
    const auto may_run_on = [&](const Pod& pod, const NodeInfo& info) {
      const bool is_tied = !pod.node.empty() && (pod.has_opaque_rules || !pod.volume_claims.empty());
      return (!is_tied || pod.node == info.node.name) && chooser_.Allows(SpecOf(pod), info);
    };
    // With no clock, a pod that has been moved never rests long enough to be moved again.
    const MovePlan plan = PlanMoves(InputFor(pods, nodes), {.policy = *policy_,
                                                            .may_run_on = may_run_on,
                                                            .protection_of = Unprotected,
                                                            .most_moves = most_moves,
                                                            .nodes = nodes});
    for (const MovePlan::Step& step : plan.steps) {
      for (const Move& move : step.moves) {
        Pod moved = PlacedOn(move.from.pod(), move.to.node, move.to.record.value_or(Placement()));
        moved.moved_at = 1;
        Unbind(moved.uid);
        Bind(moved);
        run.moves.push_back({.waiting = stays_.at(step.placed.uid).name, .to = WhereIs(moved.uid)});
      }
      budget_.Spend(step.moves.size());
      Bind(step.placed);
    }
    if (plan.steps.empty() && pods.size() == 1 && most_moves >= kMostMoves)
      without_moves_.push_back(pods.front());
    if (without_moves_.size() > kMostFailuresKept) without_moves_.pop_front();
    return !plan.steps.empty();
  }

  bool EvictFor(const std::vector<Pod>& pods, Run& run) {
    const Pod& first = pods.front();
    const bool some_lend = std::ranges::any_of(workload_.quotas, &Quota::Lends);
    if (!AsksForGpu(first) || !first.may_preempt || (!some_lend && first.priority <= lowest_priority_))
      return false;
    std::vector<std::size_t> nodes = chooser_.Sample();
    if (!some_lend && pods.size() == 1 && workload_.quotas.empty()) {
      std::erase_if(nodes, [&](std::size_t it) {
        return cluster_.NodeInfoNumbered(it)->lowest_priority >= first.priority;
      });
    }
    const GangPlan plan = PlanEvictionsForGang(InputFor(pods, nodes), Unprotected);
    if (plan.placed.size() < pods.size() || !plan.leaving.empty()) return false;
    for (const Victim& victim : plan.victims) {
      run.evicted.push_back(stays_.at(victim.owner.uid()).name);
      Unbind(victim.owner.uid());
    }
    for (const Pod& placed : plan.placed) Bind(placed);
    return true;
  }

  void Bind(const Pod& placed) {
    Stay& stay = stays_.at(placed.uid);
    stay.node = placed.node;
    stay.cards = report::CardIndexesOf(placed, cluster_);
    if (AsksForGpu(placed)) lowest_priority_ = std::min(lowest_priority_, placed.priority);
    Change(placed.node, [&] { cluster_.Add(Owner(placed), Allocation::State::kBound); });
  }

  void Unbind(const std::string& uid) {
    const std::string node = std::exchange(stays_.at(uid).node, "");
    if (node.empty()) return;
    without_moves_.clear();
    Change(node, [&] { cluster_.Remove(node, [&](const Allocation& it) { return it.owner.uid() == uid; }); });
  }

  void Change(const std::string& node, absl::FunctionRef<void()> change) {
    allocated_ = allocated_ - MemoryIn(cluster_.FindNodeInfo(node)->occupancy.booked);
    change();
    allocated_ += MemoryIn(cluster_.FindNodeInfo(node)->occupancy.booked);
    chooser_.NoteChanged(node);
  }

  const Workload& workload_;
  const Rules& rules_;
  std::unique_ptr<Policy> policy_;
  Snapshot cluster_;
  NodeChooser chooser_;
  Turnover turnover_;                             // Since the policy last learnt.
  absl::node_hash_map<std::string, Stay> stays_;  // By UID.
  std::int64_t arrivals_ = 0;
  std::int32_t lowest_priority_ = std::numeric_limits<std::int32_t>::max();  // Of any GPU pod so far.
  MoveBudget budget_;
  std::deque<Pod> without_moves_;  // No moves were found for these, and no pod has left its node since.
  Bytes capacity_;
  Bytes allocated_;
};

}  // namespace

bool IsPolicy(const std::string& name) { return PolicyNamed(name) || BaselineNamed(name, {}); }

Snapshot StartOf(const Workload& workload) {
  Snapshot start;
  for (const Machine& machine : workload.machines) start.PutNode(machine.node);
  for (const Pod& pod : workload.running) {
    if (start.FindNodeInfo(pod.node) != nullptr) start.Add(Owner(pod), StateOfBound(pod));
  }
  return start;
}

Run Replay(const Workload& workload, const Snapshot& start, const std::vector<Arrival>& arrivals,
           const Rules& rules, const std::function<void(std::size_t)>& progress) {
  Arena arena(workload, start, rules);
  Run run{.start_percent = arena.AllocatedPercent()};
  for (std::span rest(arrivals); !rest.empty();) {
    const std::size_t together = workload.jobs[rest.front().job].together;
    for (const std::size_t leaving : rest.front().leaving_before) arena.Remove(leaving);
    arena.Offer(rest.first(together), run);
    run.allocated_percent.insert(run.allocated_percent.end(), together, arena.AllocatedPercent());
    progress(run.allocated_percent.size());
    if (rules.stops_at_failure && !(run.refused.empty() && run.evicted.empty())) break;
    rest = rest.subspan(together);
  }
  return run;
}

}  // namespace gpuslice::simulate

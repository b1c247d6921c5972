#include "simulate/replay.h"

#include <fmt/format.h>

#include <random>

#include "base/text.h"
#include "placement/fit/node_filter.h"
#include "report/pending/verdicts.h"
#include "simulate/baselines.h"

namespace gpuslice::simulate {
namespace {

class Arena {
 public:
  Arena(const Workload& workload, const Snapshot& start, const Rules& rules)
      : workload_(workload),
        rules_(rules),
        policy_(PolicyNamed(rules.policy)),
        cluster_(start.Fork()),
        capacity_(CapacityOf(workload)) {
    for (const Pod& pod : workload.running) {
      if (AsksForGpu(pod)) turnover_.arrived.push_back(&pod);
    }
    std::ranges::sort(turnover_.arrived, {}, &Pod::uid);  // As the scheduler meets them.
    for (const Machine& machine : workload.machines) {
      const NodeInfo* info = cluster_.FindNodeInfo(machine.node.name);
      sites_.push_back(
          {.info = info,
           .traits = &machine.traits,
           .pods_left = machine.traits.most_pods.value_or(std::numeric_limits<std::int64_t>::max()) -
                        std::ssize(info->allocations)});
      for (const Load load : info->occupancy.booked) allocated_ += load.memory;
    }
    // The first among equals wins: for us by name, and for the baselines, as in the paper, in one shuffled
    // order.
    std::ranges::sort(sites_, {}, [](const Site& site) { return std::string_view(site.traits->name); });
    if (policy_) return;
    policy_ = BaselineNamed(rules.policy, workload.jobs);
    std::ranges::shuffle(sites_, std::mt19937(rules.seed));
  }

  [[nodiscard]] double AllocatedPercent() const { return 100 * Mebibytes(allocated_) / Mebibytes(capacity_); }

  // The policy also learns from a pod that fits nowhere, as it does from a Pending one.
  void Offer(const Arrival& arrival, Run& run) {
    const Job& job = workload_.jobs[arrival.job];
    const Pod pod{.uid = std::to_string(stays_.size()), .request = *job.request};
    std::string name = arrival.copy == 0 ? job.name : fmt::format("{}#{}", job.name, arrival.copy + 1);
    Stay& stay = stays_.emplace_back();
    stay.asks_for_gpu = AsksForGpu(pod);
    if (stay.asks_for_gpu) turnover_.arrived.push_back(&pod);
    policy_->Learn(std::exchange(turnover_, {}), cluster_);
    MarkEligible(job.spec.get());
    NodeFilter filter(pod, *policy_);
    stay.site = BestSite(pod, filter);
    if (stay.site == nullptr) {
      if (run.refused.empty()) run.first_refusal = Explain(pod, job.spec.get(), filter);
      run.refused.push_back(std::move(name));
      return;
    }
    const Node& node = stay.site->info->node;
    Fit fit = filter.Place(*stay.site->info).value();
    Run::Placed& placed = run.placed.emplace_back(Run::Placed{.pod = std::move(name), .node = node.name});
    for (std::size_t card = 0; card < fit.charge.size(); ++card) {
      if (fit.charge[card] != Load{}) placed.cards.push_back(node.cards[card].index);
      stay.memory += fit.charge[card].memory;
    }
    allocated_ += stay.memory;
    --stay.site->pods_left;
    cluster_.Add(Owner(PlacedOn(pod, node.name, std::move(fit.placement))), Allocation::State::kBound);
    stay.site->info = cluster_.FindNodeInfo(placed.node);
  }

  void Remove(std::size_t arrival) {
    const Stay& stay = stays_[arrival];
    turnover_.left += stay.asks_for_gpu ? 1 : 0;
    if (stay.site == nullptr) return;
    const std::string uid = std::to_string(arrival);
    const std::size_t number = stay.site->info->number;
    cluster_.Remove(stay.site->info->node.name, [&](const Allocation& it) { return it.owner.uid() == uid; });
    stay.site->info = cluster_.NodeInfoNumbered(number);
    allocated_ = allocated_ - stay.memory;
    ++stay.site->pods_left;
  }

 private:
  struct Site {
    const NodeInfo* info = nullptr;
    const NodeTraits* traits = nullptr;
    std::int64_t pods_left = 0;
    bool is_eligible = true;  // For the pod at hand.
  };
  struct Stay {
    Site* site = nullptr;
    Bytes memory;
    bool asks_for_gpu = false;
  };

  void MarkEligible(const Json* spec) {
    if (std::exchange(marked_for_, spec) == spec) return;
    for (Site& site : sites_) {
      site.is_eligible = spec != nullptr ? MayRunOn(*spec, *site.traits)
                                         : !std::ranges::contains(site.traits->taints, kCordonTaint,
                                                                  &NodeTraits::Taint::key);
    }
  }

  // What kube-scheduler would say before it asks us, or null.
  static const char* WhyNotOffered(const Site& site, const Pod& pod) {
    if (!site.is_eligible) return "ruled out by a cordon, a taint, or the pod's choice of nodes";
    if (site.pods_left <= 0) return "at the limit of pods";
    return Covers(site.info->occupancy.free, pod.request.host) ? nullptr : "too little CPU or memory free";
  }

  Site* BestSite(const Pod& pod, NodeFilter& filter) {
    const bool is_steered = rules_.steers_other_pods || AsksForGpu(pod);
    Site* best = nullptr;
    double least = 0;
    for (Site& site : sites_) {
      if (WhyNotOffered(site, pod) != nullptr) continue;
      const std::optional<double> cost =
          is_steered ? filter.Cost(*site.info) : StockCost(site.info->occupancy, pod.request.host);
      if (!cost || (best != nullptr && *cost >= least)) continue;
      best = &site;
      least = *cost;
    }
    return best;
  }

  std::string Explain(const Pod& pod, const Json* spec, NodeFilter& filter) const {
    absl::flat_hash_map<const NodeInfo*, const Site*> sites;
    for (const Site& site : sites_) sites[site.info] = &site;
    const auto obstacles_on = [&](const NodeInfo& info, bool) {
      const Site& site = *sites.at(&info);
      report::Obstacles obstacles{.shortage = report::HostShortageOn(info, pod)};
      report::NoteShortage(obstacles.shortage, "pods", 1, site.traits->most_pods.value_or(1), site.pods_left);
      // A pod from a table has no spec, and only a cordon rules a node out for it.
      if (!site.is_eligible) {
        obstacles.barrier = spec != nullptr ? report::BarrierOn(*spec, *site.traits)
                                            : report::Barrier{.reason = report::Reason::kNodeCordoned};
      }
      return obstacles;
    };
    const report::Verdicts verdicts = report::JudgeNodes(cluster_, pod, filter, obstacles_on);
    std::vector<std::string> reasons;
    reasons.reserve(verdicts.refusing.size());
    for (const report::RefusingNodes& group : verdicts.refusing) {
      reasons.push_back(
          fmt::format("{}: {}.", Counted(group.nodes.size(), "node"), group.cause.advice.Text()));
    }
    return Join(reasons, " ");
  }

  const Workload& workload_;
  const Rules& rules_;
  std::unique_ptr<Policy> policy_;
  Snapshot cluster_;
  Turnover turnover_;  // Since the policy last learnt.
  std::vector<Site> sites_;
  std::vector<Stay> stays_;  // One for each arrival.
  std::optional<const Json*> marked_for_;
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
  for (const Arrival& arrival : arrivals) {
    for (const std::size_t leaving : arrival.leaving_before) arena.Remove(leaving);
    arena.Offer(arrival, run);
    run.allocated_percent.push_back(arena.AllocatedPercent());
    progress(run.allocated_percent.size());
  }
  return run;
}

}  // namespace gpuslice::simulate

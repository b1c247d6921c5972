#include "simulate/replay.h"

#include <fmt/format.h>

#include <random>

#include "base/text.h"
#include "placement/fit/node_filter.h"
#include "placement/plan/gang_start.h"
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
    cluster_.SetQuotas(TightestOf(workload.quotas));
    // The first among equals wins: for us by name, and for the baselines, as in the paper, in one shuffled
    // order.
    std::ranges::sort(sites_, {}, [](const Site& site) { return std::string_view(site.traits->name); });
    if (policy_) return;
    policy_ = BaselineNamed(rules.policy, workload.jobs);
    std::ranges::shuffle(sites_, std::mt19937(rules.seed));
  }

  [[nodiscard]] double AllocatedPercent() const { return 100 * Mebibytes(allocated_) / Mebibytes(capacity_); }

  // One pod, or all of a gang. The policy also learns from a pod that fits nowhere, as it does from a Pending
  // one.
  void Offer(std::span<const Arrival> together, Run& run) {
    const std::size_t first = stays_.size();
    std::vector<Pod> pods;
    for (const Arrival& arrival : together) pods.push_back(Arrive(arrival));
    for (const Pod& pod : pods) {
      if (AsksForGpu(pod)) turnover_.arrived.push_back(&pod);
    }
    policy_->Learn(std::exchange(turnover_, {}), cluster_);
    const std::string refusal = PlaceAll(pods, together, run.refused.empty());
    const bool is_placed = stays_.back().site != nullptr || Reclaim(pods, together, run);
    if (!is_placed && run.refused.empty()) run.first_refusal = refusal;
    for (const Stay& stay : std::span(stays_).subspan(first)) {
      if (is_placed)
        run.placed.push_back({.pod = stay.name, .node = stay.site->traits->name, .cards = stay.cards});
      if (!is_placed) run.refused.push_back(stay.name);
    }
  }

  void Remove(std::size_t arrival) {
    turnover_.left += stays_[arrival].asks_for_gpu ? 1 : 0;
    Unbind(arrival);
  }

 private:
  struct Site {
    const NodeInfo* info = nullptr;
    const NodeTraits* traits = nullptr;
    std::int64_t pods_left = 0;
    bool is_eligible = true;  // For the pod at hand.
  };
  struct Stay {
    std::string name;
    bool asks_for_gpu = false;
    Site* site = nullptr;  // These two are of a pod that has a node.
    std::vector<int> cards;
  };

  // Its UID is its position among the arrivals.
  Pod Arrive(const Arrival& arrival) {
    const Job& job = workload_.jobs[arrival.job];
    Pod pod{.uid = std::to_string(stays_.size()), .ns = job.ns, .request = *job.request};
    pod.created = std::ssize(stays_);
    if (job.member) {
      pod.member =
          std::make_shared<const Membership>(fmt::format("{}#{}", job.member->gang, arrival.copy), 0);
    }
    stays_.push_back({.name = arrival.copy == 0 ? job.name : fmt::format("{}#{}", job.name, arrival.copy + 1),
                      .asks_for_gpu = AsksForGpu(pod)});
    return pod;
  }

  static std::size_t PositionOf(const Pod& pod) { return static_cast<std::size_t>(pod.created); }

  // All or none. It returns why not, if asked to.
  std::string PlaceAll(const std::vector<Pod>& pods, std::span<const Arrival> arrivals, bool explains) {
    for (const auto& [pod, arrival] : std::views::zip(pods, arrivals)) {
      const Json* spec = workload_.jobs[arrival.job].spec.get();
      MarkEligible(spec);
      NodeFilter filter(pod, *policy_, cluster_.AllowanceOf(pod));
      if (Site* site = BestSite(pod, filter)) {
        Bind(PlacedOn(pod, site->traits->name, filter.Place(*site->info).value().placement), *site);
        continue;
      }
      const std::string why = explains ? Explain(pod, spec, filter) : "";
      for (const Pod& other : pods) Unbind(PositionOf(other));
      return pods.size() == 1 ? why
                              : fmt::format("Only {} of its group's {} pods fit. {}", &pod - pods.data(),
                                            pods.size(), why);
    }
    return "";
  }

  bool Reclaim(const std::vector<Pod>& pods, std::span<const Arrival> arrivals, Run& run) {
    if (!AsksForGpu(pods.front()) || std::ranges::none_of(workload_.quotas, &Quota::Lends)) return false;
    GangInput input{.cluster = cluster_.Fork(), .needed = pods.size()};
    for (const auto& [pod, arrival] : std::views::zip(pods, arrivals)) {
      MarkEligible(workload_.jobs[arrival.job].spec.get());
      GangMember& member = input.members.emplace_back(GangMember{.owner = Owner(pod)});
      for (const Site& site : sites_) {
        if (site.is_eligible && site.pods_left > 0) member.nodes.push_back(site.info->number);
      }
    }
    const GangPlan plan =
        PlanEvictionsForGang(input, [](const Pod&) -> const Protection* { return nullptr; });
    // The pods that run already stay throughout.
    const auto runs_already = [](const Victim& it) { return !it.pod().name.empty(); };
    if (plan.placed.size() < pods.size() || !plan.leaving.empty() ||
        std::ranges::any_of(plan.victims, runs_already))
      return false;
    for (const Victim& victim : plan.victims) {
      run.evicted.push_back(stays_[PositionOf(victim.pod())].name);
      Unbind(PositionOf(victim.pod()));
    }
    for (const Pod& placed : plan.placed) {
      Bind(placed, *std::ranges::find(sites_, placed.node,
                                      [](const Site& site) { return std::string_view(site.traits->name); }));
    }
    return true;
  }

  void Bind(const Pod& placed, Site& site) {
    Stay& stay = stays_[PositionOf(placed)];
    stay.site = &site;
    stay.cards.clear();
    for (const auto& [card, load] :
         std::views::zip(site.info->node.cards, ChargeOf(placed, site.info->node))) {
      if (load != Load{}) stay.cards.push_back(card.index);
    }
    Change(site, -1, [&] { cluster_.Add(Owner(placed), Allocation::State::kBound); });
  }

  void Unbind(std::size_t arrival) {
    Site* site = std::exchange(stays_[arrival].site, nullptr);
    if (site == nullptr) return;
    const std::string uid = std::to_string(arrival);
    Change(*site, 1, [&] {
      cluster_.Remove(site->traits->name, [&](const Allocation& it) { return it.owner.uid() == uid; });
    });
  }

  void Change(Site& site, int pods_freed, absl::FunctionRef<void()> change) {
    const std::size_t number = site.info->number;
    allocated_ = allocated_ - MemoryIn(site.info->occupancy.booked);
    change();
    site.info = cluster_.NodeInfoNumbered(number);
    allocated_ += MemoryIn(site.info->occupancy.booked);
    site.pods_left += pods_freed;
  }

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
      if (!workload_.quotas.empty() && filter.WhyNot(*site.info)) continue;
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
  for (std::span rest(arrivals); !rest.empty();) {
    const std::size_t together = workload.jobs[rest.front().job].together;
    for (const std::size_t leaving : rest.front().leaving_before) arena.Remove(leaving);
    arena.Offer(rest.first(together), run);
    run.allocated_percent.insert(run.allocated_percent.end(), together, arena.AllocatedPercent());
    progress(run.allocated_percent.size());
    rest = rest.subspan(together);
  }
  return run;
}

}  // namespace gpuslice::simulate

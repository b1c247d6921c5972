#include "simulation/run.h"

#include <fmt/format.h>

#include <array>

#include "simulation/promises.h"
#include "simulation/workloads.h"

namespace gpuslice::simulation {
namespace {

// One run's cluster. Each run has only some kinds of fault, so that one kind cannot hide what another would
// show.
class Scenario {
 public:
  Scenario() {
    // Moves need room that is scattered over several cards.
    const bool moves_pods = World().Chance(25);
    const bool has_mig = World().Chance(20);
    AddNodes(moves_pods, has_mig);
    if (World().Chance(25)) AddQuotas();
    const bool has_gangs = World().Chance(25);
    const bool has_teams = has_gangs || !store_.quotas().empty();
    const scheduler::Options options{
        .defragmentation = moves_pods ? scheduler::Defragmentation::kOn : scheduler::Defragmentation::kReport,
        .gang_timeout = 15s,
        .keep_percent = World().Chance(25) ? 25 : 0,
        .keep_from_equals_after = 5s,
        .keep_for = 10s};
    constexpr auto kPolicies = std::to_array({"pack", "spread", "adaptive"});
    const char* policy = moves_pods && World().Chance(70) ? "spread" : World().OneOf(kPolicies);
    planes_.emplace_back("s1", store_, policy, options).Lead();
    if (World().Chance(40)) planes_.emplace_back("s2", store_, policy, options);
    if (World().Chance(50)) planes_.back().Lead();

    const bool some_skip = !has_teams && World().Chance(40);
    const bool extenders_crash = World().Chance(40);
    // Two kube-schedulers would each hand out the same cores.
    const bool some_need_cpu = !has_teams && !moves_pods && planes_.size() == 1 && World().Chance(30);
    for (const Kubelet& kubelet : kubelets_) {
      const JsonObject allocatable = {{"cpu", std::to_string(World().Between(1, 3))}};
      store_.PatchNode(kubelet.node(), JsonObject{{"status", JsonObject{{"allocatable", allocatable}}}});
    }
    promises_.emplace(store_, kubelets_, planes_, planes_.size() == 1 && !some_skip && !extenders_crash,
                      options);
    life_.After(
        calm_start_,
        [this, habits = Habits(some_skip, some_need_cpu, has_gangs, World().Chance(35), moves_pods, has_mig),
         extenders_crash] {
          workloads_.emplace(store_, kubelets_, period_, habits);
          PlanFaults(extenders_crash);
        });
  }

  Outcome Play() {
    Outcome outcome;
    const Time quiet = World().now() + calm_start_ + period_ + 3s;
    Promises& promises = promises_.value();  // NOLINT(bugprone-unchecked-optional-access)
    while (outcome.broken_promise.empty() &&
           (World().now() < std::max(quiet, World().faults_end() + 3s) || !promises.AreSettled())) {
      World().Step();
      ++outcome.steps;
      outcome.broken_promise = promises.Check();
    }
    outcome.digest = World().digest();
    outcome.faults = World().faults();
    return outcome;
  }

 private:
  static Duration Outage() { return World().Between(50ms, World().Chance(70) ? 1s : 10s); }

  void AddNodes(bool moves_pods, bool has_mig) {
    for (int node = moves_pods ? 2 : World().Between(1, 2); node > 0; --node) {
      Gibibytes cards;
      for (int card = World().Between(moves_pods ? 2 : 1, 3); card > 0; --card) {
        const int size = moves_pods ? 12 : 8 * World().Between(1, 2);
        cards[fmt::format("GPU-{}{}{}", node, card, has_mig && World().Chance(75) ? "m" : "")] = size;
      }
      kubelets_.emplace_back(fmt::format("n{}", node), std::move(cards), World().Chance(40), store_);
    }
  }

  void AddQuotas() {
    for (int team = World().Between(2, 3); team > 0; --team) {
      store_.AddQuota(fmt::format("t{}", team),
                      {.figure = 4 * World().Between(1, 4), .borrow_limit = 8 * World().Between(0, 4)});
    }
  }

  void Scatter(int percent_of_runs, int most, const std::function<void()>& fault) {
    if (!World().Chance(percent_of_runs)) return;
    for (int i = World().Between(1, most); i > 0; --i) life_.After(World().Between(0ms, period_), fault);
  }

  void PlanFaults(bool extenders_crash) {
    if (World().Chance(60)) network_.SpoilCalls(World().Between(2, 25));
    life_.After(period_, [this] {
      network_.SpoilCalls(0);
      crash_percent_ = 0;
    });
    Scatter(60, 20, [this] { network_.SpoilSomeWatch(); });
    Scatter(25, 2, [this] {
      constexpr auto kMethods = std::to_array({"PATCH", "PATCH", "POST", "PUT"});
      network_.RefuseCalls(World().OneOf(kMethods), World().Between(1s, 10s));
    });
    Scatter(20, 2, [this] {
      const Duration length = Outage();
      World().Fault("API server down", "", length);
      store_.GoDown(length);
      network_.BreakAllWatches();
    });
    Scatter(25, 3, [this] { World().OneOf(kubelets_).Crash(Outage()); });
    Scatter(25, 3, [this] { World().OneOf(kubelets_).StallWatch(Outage()); });
    Scatter(10, 1, [this] { World().OneOf(kubelets_).Reboot(Outage()); });
    Scatter(30, 2, [this] { ChangeLeader(); });
    // A crash comes right after something that the program did or heard, since those are the moments that
    // matter.
    const bool agents_crash = World().Chance(40);
    network_.OnActivity([this, extenders_crash, agents_crash](const std::string& program) {
      if ((program.starts_with('s') ? extenders_crash : agents_crash) && World().Chance(crash_percent_))
        life_.After(World().Between(0ms, 10ms), [this, program] { Crash(program); });
    });
  }

  void Crash(const std::string& program) {
    for (ControlPlane& plane : planes_) {
      if (plane.name() == program) plane.CrashExtender(Outage());
    }
    for (Kubelet& kubelet : kubelets_) {
      if (kubelet.node() == program) kubelet.CrashAgent(Outage());
    }
  }

  void ChangeLeader() {
    const Duration length = Outage();
    World().Fault("leader change", "", length);
    for (ControlPlane& plane : planes_) plane.StandBy();
    life_.After(length, [this] { World().OneOf(planes_).Lead(); });
  }

  // In its first minute an extender wakes waiting pods of its own accord, which would hide a wake that is
  // lost.
  const Duration calm_start_ = World().Chance(25) ? 61s : 1s;
  const Duration period_ = World().Between(2s, 15s);
  int crash_percent_ = World().Between(1, 3);
  Store store_;
  Network network_{store_};
  std::list<Kubelet> kubelets_;
  std::list<ControlPlane> planes_;
  std::optional<Workloads> workloads_;
  std::optional<Promises> promises_;
  Lifetime life_;
};

}  // namespace

Outcome Run(std::uint64_t seed, bool prints_story) {
  const Timeline timeline(seed, prints_story);
  return Scenario().Play();
}

}  // namespace gpuslice::simulation

#include "simulation/workloads.h"

#include <fmt/format.h>

#include "simulation/claims.h"

namespace gpuslice::simulation {
namespace {

Shape RandomShape(bool may_skip, bool has_priority, bool may_need_cpu) {
  Timeline& world = World();
  Shape shape;
  // Few sizes, so that pods are hard to tell apart.
  const int containers = world.Chance(25) ? 2 : 1;
  for (int i = 0; i < containers; ++i) shape.gibibytes.push_back(4 * world.Between(1, 3) / containers);
  shape.starts_with_init = world.Chance(containers == 2 ? 50 : 8);
  shape.asks_gpushare = world.Chance(40);
  shape.asks_ours = !shape.asks_gpushare || world.Chance(20);
  shape.cards = !shape.asks_gpushare && world.Chance(15) ? 2 : 1;
  shape.priority = has_priority ? world.Between(0, 2) : 0;
  if (may_skip && world.Chance(30))
    shape.route = world.Chance(50) ? Shape::Route::kNodeName : Shape::Route::kOtherScheduler;
  shape.has_fixed_name = world.Chance(40);
  if (shape.route != Shape::Route::kExtender) return shape;
  shape.cores = may_need_cpu && world.Chance(70) ? 1 : 0;
  if (has_priority && world.Chance(10)) shape.gibibytes.back() = 24;  // No card holds it.
  return shape;
}

// One container on one card, so that it is plain how many fit and what they count as.
Shape TeamShape(const Store& store, bool has_priority) {
  Shape shape{.gibibytes = {4 * World().Between(1, 3)},
              .priority = has_priority ? World().Between(0, 2) : 0,
              .has_fixed_name = World().Chance(40)};
  std::vector<std::string> teams(std::from_range, std::views::keys(store.quotas()));
  if (!teams.empty()) shape.team = World().OneOf(teams);
  return shape;
}

// Small pods scatter over the cards, and large ones come later.
void SizeForFragmenting(Shape& shape, bool is_early) {
  if (shape.gibibytes.size() == 1 && World().Chance(80)) shape.gibibytes = {is_early ? 4 : 12};
}

}  // namespace

Workloads::Workloads(Store& store, std::list<Kubelet>& kubelets, Duration period, Habits habits)
    : store_(store),
      kubelets_(kubelets),
      end_(World().now() + period),
      feed_(
          store, store.log().size(), [](const Change& change) { return change.after != nullptr; },
          [this](const Change& change) { See(change); }) {
  const bool has_teams = habits.some_form_gangs || !store.quotas().empty();
  const bool has_priorities = habits.some_need_cpu || World().Chance(25);
  const int most_resizes = !has_teams && !habits.most_are_isolated && World().Chance(40) ? 4 : 0;
  Duration arrival{};
  for (int i = World().Between(4, 14); i > 0;) {
    Shape shape = has_teams
                      ? TeamShape(store, has_priorities)
                      : RandomShape(habits.some_skip_the_extender, has_priorities, habits.some_need_cpu);
    if (habits.most_are_isolated && World().Chance(75)) {
      const Shape::Route route = shape.route;
      shape = TeamShape(store, has_priorities);
      shape.route = route;
      shape.is_isolated = true;
    }
    if (habits.some_have_claims && !habits.most_are_isolated && shape.gibibytes.size() == 1 &&
        shape.route != Shape::Route::kNodeName && World().Chance(60)) {
      shape.has_claim = true;
      shape.asks_ours = shape.asks_gpushare = shape.starts_with_init = false;
    }
    if (habits.some_form_gangs && World().Chance(60)) {
      shape.gang = fmt::format("g{}", i);
      shape.gang_size = World().Between(2, 4);
    }
    if (habits.some_can_be_moved && shape.route == Shape::Route::kExtender)
      shape.controller = fmt::format("c{}", i);
    if (World().Chance(50)) arrival = World().Between(0ms, period);  // The others come in a burst.
    if (habits.some_can_be_moved) SizeForFragmenting(shape, arrival < period / 2);
    for (int member = 0; member < std::max(shape.gang_size, 1); ++member)
      Plan(workloads_.emplace_back(fmt::format("w{}", 3 + i--), shape), arrival, most_resizes);
  }
}

void Workloads::Plan(Workload& workload, Duration arrival, int most_resizes) {
  const auto period = std::chrono::ceil<Duration>(end_ - World().now());
  const bool is_member = workload.shape.gang_size > 0;
  const Duration lag = is_member ? World().Between(0ms, World().Chance(80) ? 20ms : 1s) : 0ms;
  store_.WhenUp(life_, arrival + lag, [this, &workload] { CreatePod(workload); });
  for (int ends = is_member && World().Chance(60) ? 0 : World().Between(0, 2); ends > 0; --ends) {
    const Duration age = World().Between(1ms, World().Chance(30) ? 100ms : period - arrival + 1ms);
    store_.WhenUp(life_, arrival + age, [this, &workload] { EndPod(workload); });
  }
  for (int resizes = workload.shape.has_claim ? 0 : World().Between(0, most_resizes); resizes > 0;
       --resizes) {
    store_.WhenUp(life_, World().Between(arrival + 1ms, period + 1ms),
                  [this, &workload] { ResizePod(workload); });
  }
}

void Workloads::CreatePod(Workload& workload) {
  workload.uid = fmt::format("u{:03}", ++last_pod_);
  const Shape& shape = workload.shape;
  const std::string node = World().OneOf(kubelets_).node();
  ApiPod pod{.uid = workload.uid,
             .name = workload.name + (shape.has_fixed_name ? "" : "-" + workload.uid),
             .shape = shape,
             .node = shape.route == Shape::Route::kNodeName ? node : ""};
  if (shape.gang_size > 0) pod.annotations["gpuslice.io/group-size"] = std::to_string(shape.gang_size);
  if (shape.is_isolated) pod.annotations["gpuslice.io/isolation"] = "mig";
  World().Note("creating " + JsonOf(pod, 0));
  if (shape.has_claim) store_.PutClaim({.name = pod.uid, .shape = shape});
  store_.Create(std::move(pod));
  if (shape.route != Shape::Route::kOtherScheduler) return;
  store_.WhenUp(life_, World().Between(1ms, 200ms), [this, uid = workload.uid, node] {
    const PodVersion waiting = store_.Find(uid);
    if (waiting && !AllocateAndReserve(store_, *waiting, node)) store_.Remove(uid);
    store_.Edit(uid, [&](ApiPod& edited) { edited.node = node; });
  });
}

void Workloads::EndPod(const Workload& workload) {
  switch (World().Between(1, 3)) {
    case 1:
      store_.Remove(workload.uid);
      break;
    case 2:
      store_.DeleteGracefully(workload.uid);
      break;
    default:
      for (Kubelet& kubelet : kubelets_) kubelet.Finish(workload.uid);
  }
}

void Workloads::ResizePod(const Workload& workload) {
  const int size = 2 * World().Between(1, 8);
  const int way = World().Between(1, 10);
  World().Note(fmt::format("resizing {} to {} GiB, way {}", workload.uid, size, way));
  store_.Edit(workload.uid, [&](ApiPod& pod) {
    if (way == 1) {
      pod.annotations.erase(kResize);
    } else if (way <= 3) {
      pod.annotations["gpuslice.io/memory-ceiling"] = "12Gi";
      for (Kubelet& kubelet : kubelets_) kubelet.containers().Want(pod.uid, pod.shape, size);
    } else {
      pod.annotations[kResize] =
          fmt::format("{}.memory={}Gi", ContainerName(pod.shape.gibibytes.size() - 1), size);
    }
  });
}

void Workloads::See(const Change& change) {
  // As Kubernetes' controller for claims does.
  if (change.after->shape.has_claim && (change.is_removal || HasEnded(*change.after))) {
    store_.WhenUp(life_, World().Between(1ms, 500ms),
                  [this, uid = change.after->uid] { store_.RemoveClaim(uid); });
  }
  const auto workload = std::ranges::find(workloads_, change.after->uid, &Workload::uid);
  if (workload == workloads_.end() || (!change.is_removal && change.after->phase != "Failed")) return;
  if ((store_.quotas().empty() && workload->shape.controller.empty()) || !store_.WasEvicted(workload->uid)) {
    if (workload->replacements_left == 0 || World().now() > end_) return;
    --workload->replacements_left;
  }
  const std::string last = std::exchange(workload->uid, "");
  store_.WhenUp(life_, World().Between(1ms, World().Chance(50) ? 20ms : 1s), [this, workload, last] {
    if (workload->shape.has_fixed_name) store_.Remove(last);
    CreatePod(*workload);
  });
}

}  // namespace gpuslice::simulation

#pragma once

#include <list>

#include "simulation/kubelet.h"

namespace gpuslice::simulation {

// What a run's workloads do besides asking for cards.
struct Habits {
  bool some_skip_the_extender = false;
  bool some_need_cpu = false;
  bool some_form_gangs = false;
  bool some_have_claims = false;
  bool some_can_be_moved = false;
  bool most_are_isolated = false;
};

// The cluster's users and controllers. They create pods of random shapes, resize, end or delete them, and
// replace those that fail, all within `period`. Where there are quotas or controllers, an evicted pod is
// always replaced, so that evictions could go on for ever.
class Workloads {
 public:
  Workloads(Store& store, std::list<Kubelet>& kubelets, Duration period, Habits habits);

 private:
  struct Workload {
    std::string name;
    Shape shape;
    std::string uid;  // Of its latest pod.
    int replacements_left = 3;
  };

  void Plan(Workload& workload, Duration arrival, int most_resizes);
  void CreatePod(Workload& workload);
  void EndPod(const Workload& workload);
  void ResizePod(const Workload& workload);
  void See(const Change& change);

  Store& store_;
  std::list<Kubelet>& kubelets_;
  const Time end_;
  std::list<Workload> workloads_;
  int last_pod_ = 0;
  Lifetime life_;
  Feed feed_;
};

}  // namespace gpuslice::simulation

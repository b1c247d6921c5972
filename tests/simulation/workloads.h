#pragma once

#include <list>

#include "simulation/kubelet.h"

namespace gpuslice::simulation {

// The cluster's users and controllers. They create pods of random shapes, resize, end or delete them, and
// replace those that fail, all within `period`.
class Workloads {
 public:
  Workloads(Store& store, std::list<Kubelet>& kubelets, Duration period, bool some_skip_the_extender,
            bool some_need_cpu);

 private:
  struct Workload {
    std::string name;
    Shape shape;
    std::string uid;  // Of its latest pod.
    int replacements_left = 3;
  };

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

#pragma once

#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include <deque>

#include "placement/fit/headroom.h"
#include "placement/fit/node_filter.h"

namespace gpuslice {

// Whether kube-scheduler's rules, apart from CPU and memory, let the pod run on the node.
using NodeRule = absl::FunctionRef<bool(const Pod&, const NodeInfo&)>;

// A running pod, and where its replacement goes.
struct Move {
  Owner from;
  Pod to;
};

// Answers "can these pods go elsewhere?" for defragmentation and for autoscaling. It ranks the nodes once for
// each kind of request, so it does not notice room that appears later. It does notice room that is taken.
class RoomFinder {
 public:
  // It uses only the nodes with these numbers. The other arguments must outlive it.
  RoomFinder(Snapshot& cluster, const Policy& policy, NodeRule may_run_on,
             std::span<const std::size_t> nodes);

  // Whether a running pod's replacement would fit on another node, or on other cards of its own.
  bool HasRoomFor(const Allocation& allocation, const NodeInfo& info);

  // A waiting pod on the node that the policy likes best, within its quota. The snapshot stays as it is.
  std::optional<Pod> Place(const Pod& pod);

  // Finds room for the replacements of pods that have been removed from their node in the snapshot, and adds
  // them. `before` is that node with those pods, whose own cards are not used: each move must be possible
  // while the later pods still run. Null keeps them off that node. The error is a pod with no room, and the
  // caller then rolls the snapshot back.
  std::expected<std::vector<Move>, Owner> Relocate(std::vector<Allocation> movers, const Occupancy* before);

 private:
  struct Vacancy {
    std::size_t node = 0;
    Headroom free;
  };
  struct Spot {
    double cost = 0;
    std::size_t node = 0;
  };
  struct Ranking {
    Request request;
    std::vector<Spot> spots;  // The best first.
  };

  const std::vector<Spot>& SpotsFor(const Pod& pod);
  std::optional<Pod> PlaceAtBest(const Pod& pod, const Pod& as_placed);
  std::optional<Pod> PlaceAtHome(const Pod& pod, const Pod& replacement, Occupancy& before);

  Snapshot& cluster_;
  const Policy& policy_;
  const NodeRule may_run_on_;
  std::vector<Vacancy> vacancies_;
  absl::node_hash_map<std::size_t, std::deque<Ranking>> rankings_;  // By a hash of the request's amounts.
};

}  // namespace gpuslice

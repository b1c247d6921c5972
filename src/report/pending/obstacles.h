#pragma once

#include "api/fields/node_rules.h"
#include "model/snapshot.h"
#include "report/cause.h"

// What makes kube-scheduler pass a node over before it asks about the cards.
namespace gpuslice::report {

// A rule that keeps the pod off the node, whatever is free there.
struct Barrier {
  Reason reason = Reason::kOtherRule;  // Or kTaint, kNodeCordoned or kNodeSelector.
  std::string detail;                  // The taint, where known. For kOtherRule, kube-scheduler's message.

  friend auto operator<=>(const Barrier&, const Barrier&) = default;
};

// Of a resource that kube-scheduler counts.
struct Shortage {
  std::string resource;
  std::int64_t needs = 0;  // 0 where the figures are not known.
  std::int64_t left = 0;
  bool is_lasting = false;  // The node would lack it even with no pods.
  bool is_offered = true;   // By some node of the cluster.
};

struct Obstacles {
  std::optional<Barrier> barrier;
  std::optional<Shortage> shortage;
};

// `rules` is a pod's spec, or the members of it that choose nodes.
std::optional<Barrier> BarrierOn(const Json& rules, const NodeTraits& node);

// Sets `found` if the node, which `has` so much in all, has too little `left`. A lasting shortage is kept.
void NoteShortage(std::optional<Shortage>& found, const std::string& resource, std::int64_t needs,
                  std::int64_t has, std::int64_t left);

// Of CPU or memory.
std::optional<Shortage> HostShortageOn(const NodeInfo& info, const Pod& pod);

Cause CauseOf(const Barrier& barrier);
Cause CauseOf(const Shortage& shortage);

}  // namespace gpuslice::report

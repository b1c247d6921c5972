#pragma once

#include "placement/plan/room_finder.h"

// Autoscaling up: how many nodes of which type the waiting pods need. It works on a snapshot.
namespace gpuslice {

// A kind of node that can be added.
struct NodeType {
  // An empty one, with the CPU and memory that its DaemonSets leave. With no cards, the type is not known,
  // and one node of it is asked for to find out.
  Node node;
  std::size_t pool = 0;  // Its position in NewNodesInput::most_by_pool.
};

// One pod, or the pods of a gang that must start together.
using Applicant = std::vector<Owner>;

struct NewNode {
  std::size_t type = 0;
  std::vector<Owner> pods;
};

struct NewNodesInput {
  Snapshot cluster;  // With all that is promised.
  std::vector<Applicant> applicants;
  std::vector<NodeType> types;            // The most wanted first.
  std::vector<std::size_t> most_by_pool;  // How many nodes each may still get.
  std::size_t most = 0;                   // In all.
};

// How well a pod's rules agree with a node that does not exist yet.
enum class Agreement : std::uint8_t { kNone, kPossible, kSure };

struct NewNodeRules {
  const Policy& policy;
  NodeRule may_run_on;
  // A new node is asked for with the rules of its first pod. `first` is null if there is none yet.
  absl::FunctionRef<Agreement(const Pod&, std::size_t type, const Pod* first)> agreement_of;
  NodeRule may_join;  // The pods that a new node has so far.
};

struct NewNodesPlan {
  // From least to most telling.
  enum class Verdict : std::uint8_t {
    kNoTypeAllowed,
    kTooLarge,
    kPoolFull,
    kOverQuota,
    kFitsNow,
    kGetsNode,
  };

  std::vector<NewNode> nodes;
  std::vector<Owner> in_free_room;          // The pods that need none, as they would be placed.
  std::map<std::string, Verdict> verdicts;  // By UID.
};

// The most important applicants go first, and among equals the largest. Each takes free room if there is any,
// then room on the new nodes so far, and only then a further node. No node is added for a pod that would
// borrow.
NewNodesPlan PlanNewNodes(NewNodesInput input, const NewNodeRules& rules);

}  // namespace gpuslice

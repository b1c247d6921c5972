#pragma once

#include <memory>

#include "api/fields/node_rules.h"
#include "model/node.h"
#include "model/pod.h"
#include "model/quota.h"

// What is simulated.
namespace gpuslice::simulate {

inline constexpr std::size_t kMostNodes = 100'000;
inline constexpr std::size_t kMostPods = 500'000;

struct Machine {
  Node node;
  NodeTraits traits;
  bool from_table = false;
  bool has_sizes = true;  // Else its cards have a made-up size, of which only fractions mean anything.
  // These two are for a type of node that can be bought.
  std::optional<double> price;
  std::size_t most = kMostNodes;
};

inline Machine Named(Machine machine, const std::string& name) {
  machine.node.name = machine.traits.name = name;
  return machine;
}

struct Job {
  std::string name;
  std::shared_ptr<const Request> request;
  std::shared_ptr<const Json> spec;  // Null for a table's row, which only a cordon keeps off a node.
  std::int32_t priority = 0;
  bool may_preempt = true;
  Restraint restraint = Restraint::kNone;
  bool has_opaque_rules = false;
  double created = 0;
  std::optional<double> deleted;
  std::string ns = "default";
  std::shared_ptr<const Membership> member;  // Its size is not used: all the jobs that name a gang form it.
  // How many jobs start together, from this one on. It is 0 for those after the first.
  std::size_t together = 1;
};

struct Workload {
  std::vector<Machine> machines;
  std::vector<Machine> node_types;  // Those that can be added.
  std::vector<Pod> running;         // They stay, unless they are evicted or moved.
  std::vector<Job> jobs;
  std::vector<Quota> quotas;
  std::map<std::string, Json>
      claims;  // And their templates, as NAMESPACE/KIND/NAME, for the pods that name them.
  struct PriorityClass {
    std::int32_t value = 0;
    bool may_preempt = true;
  };
  std::map<std::string, PriorityClass> priority_classes;  // The default one is under "" too.
  std::vector<std::string> notes;                         // On what was passed over or assumed.
  std::vector<Error> mistakes;                            // Of the objects that are left out.
};

}  // namespace gpuslice::simulate

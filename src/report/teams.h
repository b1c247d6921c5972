#pragma once

#include "api/usage.h"
#include "model/ledger.h"

// What each namespace has, beside its quotas.
namespace gpuslice::report {

// A pod on a node that is not known, as for a user who may not list nodes.
struct PodOnUnknownNode {
  const Pod* pod = nullptr;
  Bytes booked;
  bool is_exact = true;  // Else it has a whole card or a percentage, which counts as nothing here.
};
std::vector<PodOnUnknownNode> PodsOffCards(const Ledger& ledger);

struct Team {
  std::string ns;
  std::size_t pods = 0;  // With a node.
  std::size_t waiting = 0;
  Bytes booked;
  bool is_exact = true;  // As PodOnUnknownNode'.
  std::vector<Allowance::Entry> quotas;
};

// By name, each that has a GPU pod or a quota. With `only_ns`, that one alone.
std::vector<Team> TeamsOf(const Ledger& ledger, const std::string& only_ns);

// Such as "40 GiB of 32 GiB, 8 GiB of 16 GiB borrowed".
std::string Describe(const Allowance::Entry& quota);

JsonObject ToJson(const Team& team);

}  // namespace gpuslice::report

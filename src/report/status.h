#pragma once

#include <limits>

#include "base/json.h"
#include "report/capacity.h"
#include "report/reason.h"

// The cards with their pods, and who waits: what `kubectl gpuslice status` and the status page both show.
namespace gpuslice::report {

// A pod's part of one card.
struct PodSlice {
  std::string ns;
  std::string name;
  std::string uid;
  Load booked;
  bool card_is_known = true;  // Else it is booked on every card of its node.
  std::optional<Bytes> used;
};

struct CardView {
  Card card;
  std::string health;  // One word: healthy, unhealthy, closed, overbooked, cordoned or offline.
  Load booked;
  std::optional<Bytes> used;
  std::vector<PodSlice> slices;  // By namespace and name.
};

struct NodeView {
  std::string name;
  std::string problem;        // Why it takes no GPU pods.
  std::string usage_address;  // IP:PORT of its agent, or "".
  Bytes largest_fit;
  std::vector<CardView> cards;
  std::vector<Card> left_out;
};

struct Waiter {
  std::string ns;
  std::string name;
  Reason reason = Reason::kNotTried;
  Reason card_reason = reason;  // What the cards alone give, as gpuslice_waiting_pods has it.
  Advice advice;
};

// What is empty leaves nothing out. Letter case does not matter.
struct Selection {
  std::string ns;         // Only nodes with a pod of this namespace, and only those pods.
  std::string node;       // Part of a name,
  bool is_exact = false;  // or all of it.
  std::string model;
  std::size_t first_node = 0;
  std::size_t most_shown = std::numeric_limits<std::size_t>::max();  // Of nodes, and of waiters.
};

struct Status {
  Capacity capacity;  // Of all the nodes selected, shown or not.
  std::size_t nodes_selected = 0;
  std::size_t first_node = 0;
  std::vector<NodeView> nodes;  // By name.
  std::size_t waiters_selected = 0;
  std::vector<Waiter> waiters;  // By namespace and name.
  std::set<std::string> all_namespaces;
  std::set<std::string> all_models;
  std::vector<std::string> notes;  // What could not be read.
};

Status StatusOf(const Ledger& ledger, std::vector<Waiter> waiters, const Selection& selection);

// Why the node takes no GPU pods although it has, or should have, cards. Else "".
std::string ProblemOf(const Node& node);

// Its fault, the reason for its cordon, and its foreign memory, where it has those.
std::vector<std::string> RemarksOn(const Card& card);

// IP:PORT of the node's agent, or "". One that listens on every address is reached at its node's.
std::string UsageAddressOf(const Node& node);

// Drops the slices and waiters of other namespaces. The cards' figures stay whole.
void KeepNamespace(Status& status, const std::string& ns);

// docs/reference/json-output.md has the format.
Json ToJson(const Status& status);

}  // namespace gpuslice::report

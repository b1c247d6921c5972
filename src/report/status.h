#pragma once

#include <limits>

#include "api/usage.h"
#include "base/json.h"
#include "report/capacity.h"
#include "report/reason.h"
#include "report/teams.h"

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
  std::optional<Bytes> peak;
  std::optional<GpuTime> time;         // Of all its containers.
  std::vector<std::string> instances;  // On an on-demand MIG card, such as "3g.40gb@4".
};

struct CardView {
  Card card;
  CardState state = CardState::kHealthy;
  Load booked;
  std::optional<Bytes> used;
  std::optional<double> busy_ratio;
  std::vector<PodSlice> slices;  // By namespace and name.
  std::map<int, Link> links;     // By the other card's index, where they are known.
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
  std::string kept;  // As RoomKeptFor says it.
};

// What is empty leaves nothing out. Letter case does not matter.
struct Selection {
  std::string ns;                              // Only its pods, and only the nodes that have one,
  bool keeps_other_nodes = false;              // unless this is set.
  std::string node;                            // Part of a name,
  bool is_exact = false;                       // or all of it.
  std::optional<std::set<std::string>> among;  // Only nodes with these names.
  std::string model;                           // Only its cards.
  std::string pod;  // Part of a name. Only the nodes that have such a pod, and only such waiters.
  bool puts_trouble_first = false;
  std::size_t first_node = 0;
  std::size_t first_waiter = 0;
  std::size_t most_shown = std::numeric_limits<std::size_t>::max();  // Of nodes, and of waiters.
};

struct Status {
  // Of the cards that are selected, shown or not. The namespace has no part in it: its pods may use any card.
  Capacity capacity;
  std::optional<Bytes> booked_by_namespace;  // On those cards, where one is selected.
  bool knows_all_pods = true;  // Else what is booked is a lower bound, and what is free is not known.
  std::size_t nodes_selected = 0;
  std::size_t first_node = 0;
  std::vector<NodeView> nodes;  // By name, with gpu-3 before gpu-27.
  std::vector<Team> teams;
  std::size_t waiters_selected = 0;
  std::size_t first_waiter = 0;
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

inline Json BytesOrNull(const std::optional<Bytes>& size) { return size ? Json(size->count()) : Json(); }

// Null members for a time that is not known.
void AddGpuTime(const std::optional<GpuTime>& time, JsonObject& json);

// docs/reference/json-output.md has the format.
Json ToJson(const Status& status);

}  // namespace gpuslice::report

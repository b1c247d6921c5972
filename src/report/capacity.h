#pragma once

#include <span>

#include "model/ledger.h"
#include "report/card_names.h"
#include "report/card_state.h"

// How much is free, and how much of that is of any use.
namespace gpuslice::report {

struct Totals {
  std::size_t cards = 0;
  std::size_t closed = 0;  // Cards that take no new pod: unhealthy, withdrawn, or on a node that takes none.
  std::map<CardState, std::size_t> closed_by_state;
  std::size_t overbooked = 0;
  Bytes size;
  Bytes booked;
  Bytes free;       // On open cards, as are the next two.
  Bytes scattered;  // Beside other pods, in pieces smaller than the yardstick.
  Bytes largest_fit;
  std::string largest_fit_node;
};

struct Capacity {
  std::size_t nodes = 0;
  Totals all;
  std::map<std::string, Totals> by_model;
  // The smallest waiting request that some card could hold and none has room for. Where there is none, it is
  // the median request of the pods that run.
  Bytes yardstick;
  bool yardstick_waits = false;
};

// Of these nodes of the ledger. With a `model` only its cards are counted, against the yardstick of all.
Capacity CapacityOf(const Ledger& ledger, std::span<const NodeInfo* const> infos,
                    std::string_view model = "");

// Every card is of the model "". Letter case does not matter.
bool IsOfModel(const Card& card, std::string_view model);

// The largest request for one card that the node would take now.
Bytes LargestFitOn(const NodeInfo& info, std::string_view model = "");

}  // namespace gpuslice::report

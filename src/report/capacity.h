#pragma once

#include <span>

#include "model/ledger.h"
#include "report/card_names.h"

// How much is free, and how much of that is of any use.
namespace gpuslice::report {

struct Totals {
  std::size_t cards = 0;
  std::size_t closed = 0;  // Cards that take no new pod: unhealthy, withdrawn, or on a node that takes none.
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

// Of these nodes of the ledger.
Capacity CapacityOf(const Ledger& ledger, std::span<const NodeInfo* const> infos);

// The largest request for one card that the node would take now.
Bytes LargestFitOn(const NodeInfo& info);

}  // namespace gpuslice::report

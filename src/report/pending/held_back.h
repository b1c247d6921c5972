#pragma once

#include "model/ledger.h"
#include "report/cause.h"

namespace gpuslice::report {

// The numbers of the nodes on which a waiting pod may run.
using NodesFor = absl::FunctionRef<std::vector<std::size_t>(const Pod&)>;

// Why the scheduler refuses a pod whatever its own fit: its gang cannot start, or the room on the `fitting`
// nodes is kept for other pods.
std::optional<Cause> WhyHeldBack(const Ledger& ledger, const Pod& pod,
                                 const std::vector<std::size_t>& fitting, NodesFor nodes_for);

// "room on NODE is kept for it ...", or "" if none is.
std::string RoomKeptFor(const Pod& pod);

}  // namespace gpuslice::report

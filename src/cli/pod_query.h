#pragma once

#include "cli/cluster.h"

// Finds the pods that a command line names, in kubectl's ways.
namespace gpuslice::cli {

struct PodQuery {
  std::string target;  // POD, NAMESPACE/POD, KIND/NAME, or a KIND with `name`.
  std::string name;
  std::string selector;  // Of labels.

  [[nodiscard]] bool IsEmpty() const { return target.empty() && selector.empty(); }
};

// At least one pod, in the connection's namespace unless the query names another.
Result<std::vector<Json>> FindPods(const PodQuery& query, const Connection& connection,
                                   bool in_all_namespaces);

}  // namespace gpuslice::cli

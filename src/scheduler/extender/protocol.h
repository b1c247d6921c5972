#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "kube/api.h"
#include "scheduler/cache/cache.h"

// kube-scheduler's extender protocol. Keys are written as Go's types spell them, and read in any letter case.
namespace gpuslice::scheduler {

// The arguments of filter and prioritize. The nodes point into the document that was read.
struct ExtenderArgs : FilterArgs {
  // With nodeCacheCapable off, kube-scheduler sends whole nodes and reads only whole nodes back.
  std::optional<std::span<const Json>> node_objects;
};

struct BindOrder {
  kube::Ref pod;
  std::string node;
};

Result<ExtenderArgs> ReadExtenderArgs(const Json& document);
Result<PreemptArgs> ReadPreemptArgs(const Json& document);
Result<BindOrder> ReadBindOrder(const Json& document);

std::string WriteFilterResult(const ExtenderArgs& args, const FilterResult& result);
std::string WriteFilterError(const std::string& error);
std::string WriteScores(std::span<const std::string_view> nodes, std::span<const int> scores);
// kube-scheduler does not read `error`.
std::string WriteCandidates(std::span<const Candidate> candidates, std::span<const std::size_t> kept,
                            const std::string& error);
std::string WriteBindOutcome(const Result<>& outcome);

}  // namespace gpuslice::scheduler

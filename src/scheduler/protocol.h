#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "kube/api.h"
#include "scheduler/books.h"

// kube-scheduler's extender protocol. Keys are written as Go's types spell them, and read in any letter case.
namespace gpuslice::scheduler {

// The arguments of filter and prioritize.
struct NodeQuestion {
  Pod pod;
  std::vector<std::string> nodes;
  // With nodeCacheCapable off, kube-scheduler sends whole nodes and reads only whole nodes back.
  // They point into the document that was read.
  std::optional<std::span<const Json>> node_objects;
};

struct BindOrder {
  kube::Ref pod;
  std::string node;
};

Result<NodeQuestion> ReadNodeQuestion(const Json& document);
Result<BindOrder> ReadBindOrder(const Json& document);

std::string WriteVerdict(const NodeQuestion& question, const Verdict& verdict);
std::string WriteFilterError(const std::string& error);
std::string WriteScores(std::span<const std::string> nodes, std::span<const int> scores);
std::string WriteBindOutcome(const Result<>& outcome);

}  // namespace gpuslice::scheduler

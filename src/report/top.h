#pragma once

#include "report/status.h"

// What pods and namespaces have booked, beside what they use.
namespace gpuslice::report {

// A pod over all its cards, or a namespace over all its pods. What no agent has reported is left out.
struct Consumer {
  std::string ns;
  std::string name;  // Empty for a namespace.
  std::string node;
  Bytes booked;
  bool is_exact = true;  // As PodOnUnknownNode'.
  std::optional<Bytes> used;
  std::optional<Bytes> peak;
  std::optional<Bytes> waste;  // Booked, and never used.
  std::optional<GpuTime> time;
  std::optional<Bytes> suggested;  // For a pod with one GPU container, a smaller share of each card.
};

// `status` has every node, and its use.
std::vector<Consumer> PodsIn(const Status& status, const Ledger& ledger, const std::string& only_ns);
// One for each of the status's teams.
std::vector<Consumer> NamespacesIn(const Status& status, const std::vector<Consumer>& pods);

inline constexpr auto kSortKeys = std::to_array({"name", "share", "used", "peak", "waste", "time", "idle"});
// The largest first, but names in their order.
void SortBy(std::string_view key, std::vector<Consumer>& all);

JsonObject ToJson(const Consumer& consumer);

}  // namespace gpuslice::report

#pragma once

#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "model/allocation.h"

namespace gpuslice {

// What a ResourceQuota can limit. Each counts the pods of every spelling.
enum class QuotaResource : std::uint8_t {
  kMemory,         // In bytes.
  kCompute,        // In percent of a card.
  kCards,          // A share of a card counts as one.
  kHamiCards,      // The same, on the nodes that offer our cards as nvidia.com/gpu.
  kGpushareUnits,  // Memory in the unit of the pod's node, rounded up, here and in the next.
  kVolcanoUnits,
};

// An amount of each of those.
class QuotaUse {
 public:
  QuotaUse() = default;
  QuotaUse(Bytes memory, std::int64_t compute, std::int64_t cards, const Node& node);

  std::int64_t operator[](QuotaResource resource) const { return amounts_[std::to_underlying(resource)]; }
  QuotaUse& operator+=(const QuotaUse& more);
  QuotaUse& operator-=(const QuotaUse& less);
  // The smaller amount of each resource.
  friend QuotaUse Smaller(QuotaUse a, const QuotaUse& b);

 private:
  std::array<std::int64_t, 6> amounts_{};
};

// What a request counts as once it has its cards. A card whose memory it takes whole counts as all of that
// card's compute, since no other pod can use any.
QuotaUse QuotaUseOf(const Request& request, const Loads& charge, const Node& node);
QuotaUse QuotaUseOf(const Allocation& allocation, const Node& node);

// The most cards that the request's containers have at once. A share of a card counts as one.
std::int64_t PeakCards(const Request& request);

// Whichever of the node's cards the request gets, its use lies between these two. The node has cards.
QuotaUse LeastQuotaUse(const Request& request, const Node& node);
QuotaUse MostQuotaUse(const Request& request, const Node& node);

struct QuotaLimit {
  std::string quota;  // The ResourceQuota's name.
  QuotaResource resource = QuotaResource::kMemory;
  std::int64_t hard = 0;

  friend bool operator==(const QuotaLimit&, const QuotaLimit&) = default;
};

// The limits of one ResourceQuota, or of all those of a namespace under the name of the first.
struct Quota {
  std::string ns;
  std::string name;
  std::vector<QuotaLimit> limits;

  friend bool operator==(const Quota&, const Quota&) = default;
};

using Quotas = std::map<std::string, Quota>;  // By namespace.

// For each namespace, the smallest limit on each resource.
Quotas TightestOf(const std::vector<Quota>& all);

// What a namespace's quotas leave for one more pod.
struct Allowance {
  std::vector<QuotaLimit> limits;
  QuotaUse used;

  [[nodiscard]] std::int64_t Left(const QuotaLimit& limit) const {
    return std::max<std::int64_t>(limit.hard - used[limit.resource], 0);
  }
  // The first limit that leaves less than `needs`, or null.
  [[nodiscard]] const QuotaLimit* Exceeded(const QuotaUse& needs) const;
};

}  // namespace gpuslice

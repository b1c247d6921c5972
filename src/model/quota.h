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

// One expression of a quota's scopeSelector on PriorityClass. A pod with no class has the class "".
struct ClassRule {
  bool excludes = false;
  std::vector<std::string> classes;

  friend bool operator==(const ClassRule&, const ClassRule&) = default;
};

struct QuotaLimit {
  std::string quota;  // The ResourceQuota's name.
  QuotaResource resource = QuotaResource::kMemory;
  std::int64_t hard = 0;
  std::int64_t borrow_limit = 0;  // How far past that its pods may go while the room is idle.
  std::vector<ClassRule> scope;   // A pod must pass each.

  [[nodiscard]] std::int64_t Most() const { return hard + borrow_limit; }
  [[nodiscard]] bool Covers(std::string_view priority_class) const;

  friend bool operator==(const QuotaLimit&, const QuotaLimit&) = default;
};

// The limits of one ResourceQuota, or of all those of a namespace under the name of the first.
struct Quota {
  std::string ns;
  std::string name;
  std::vector<QuotaLimit> limits;

  [[nodiscard]] bool Lends() const {
    return std::ranges::any_of(limits, [](const QuotaLimit& limit) { return limit.borrow_limit > 0; });
  }
  friend bool operator==(const Quota&, const Quota&) = default;
};

using Quotas = std::map<std::string, Quota>;  // By namespace.

// For each namespace, the limits that no other makes needless.
Quotas TightestOf(const std::vector<Quota>& all);

// What a namespace's pods count as, by their PriorityClass.
using UseByClass = std::map<std::string, QuotaUse, std::less<>>;

// What some of a namespace's limits leave for one more pod.
class Allowance {
 public:
  struct Entry {
    QuotaLimit limit;
    std::int64_t used = 0;

    [[nodiscard]] std::int64_t Left() const { return std::max<std::int64_t>(limit.Most() - used, 0); }
    [[nodiscard]] std::int64_t Borrowed() const {
      return limit.borrow_limit > 0 ? std::max<std::int64_t>(used - limit.hard, 0) : 0;
    }
  };

  void Include(const QuotaLimit& limit, const UseByClass& use);
  // For a pod of the namespace.
  void Charge(const Pod& pod, const QuotaUse& use);
  void Refund(const Pod& pod, const QuotaUse& use);

  // The first limit that leaves too little, or null.
  [[nodiscard]] const Entry* Exceeded(const QuotaUse& needs) const;
  // How far past its quota the namespace would be with that much more, as a part of the quota. It is below 0
  // within the quota. Only the limits that lend count, and the one that is furthest decides.
  [[nodiscard]] double BorrowedRatio(const QuotaUse& more = {}) const;

  std::vector<Entry> entries;
};

}  // namespace gpuslice

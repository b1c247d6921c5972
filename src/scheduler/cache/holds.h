#pragma once

#include <ranges>
#include <set>
#include <string>
#include <unordered_map>

#include "base/clock.h"
#include "model/ledger.h"

namespace gpuslice::scheduler {

// kube-scheduler binds asynchronously, so the next pod's filter can come before the last pod's bind. The node
// that a pod will most likely get is therefore held for it for a moment. A pod has one hold at most.
class Holds {
 public:
  static constexpr Duration kLength = std::chrono::seconds(2);

  // `pod` names its node and has a record. `revision` is the one that kube-scheduler has it at.
  void Put(Pod pod, Ledger::Revision revision, Time now);
  void Drop(const std::string& uid);
  std::vector<Pod> TakeExpired(Time now);  // It drops them.

  // Filter is unauthenticated and judges any pod that it is sent, so only the hold of a pod that the ledger
  // shows unbound can get another refused. For ranking, one that is newer than the ledger counts too: in a
  // burst kube-scheduler may be ahead of our watch, and every pod would be sent to the same best gap.
  enum class Counted : std::uint8_t { kNone, kOfKnownPods, kOfLikelyPods };
  // Takes other pods' holds on `node` out of `occupancy`.
  void Charge(const Ledger& ledger, const Node& node, const std::string& except_uid, Counted counted,
              Occupancy& occupancy) const;

  [[nodiscard]] auto Nodes() const { return std::views::keys(uids_by_node_); }

  // The nodes on which a hold has ended since the last call.
  std::set<std::string> TakeFreedNodes();

 private:
  struct Hold {
    Pod pod;
    Ledger::Revision revision = 0;
    Time end;
  };

  std::unordered_map<std::string, Hold> by_uid_;
  std::unordered_map<std::string, std::set<std::string>> uids_by_node_;
  std::set<std::pair<Time, std::string>> by_end_;
  std::set<std::string> freed_;
};

}  // namespace gpuslice::scheduler

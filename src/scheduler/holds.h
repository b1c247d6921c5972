#pragma once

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

  // `pod` names its node and has a record.
  void Put(Pod pod, Time now);
  void Drop(const std::string& uid);
  void DropExpired(Time now);

  // Adds other pods' holds on `node`. Filter is unauthenticated and judges any pod that it is sent, so a hold
  // counts only while the ledger shows that its pod exists and is not bound.
  void Charge(const Ledger& ledger, const Node& node, const std::string& except_uid, Loads& booked) const;

  // The nodes on which a hold has ended since the last call.
  std::set<std::string> TakeFreedNodes();

 private:
  struct Hold {
    Pod pod;
    Time end;
  };

  std::unordered_map<std::string, Hold> by_uid_;
  std::unordered_map<std::string, std::set<std::string>> uids_by_node_;
  std::set<std::pair<Time, std::string>> by_end_;
  std::set<std::string> freed_;
};

}  // namespace gpuslice::scheduler

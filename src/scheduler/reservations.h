#pragma once

#include <set>
#include <utility>

#include "model/ledger.h"

namespace gpuslice::scheduler {

// Room that is kept for pods that have evicted others, from every pod that is no more important. Without it
// a victim's replacement would take the room, and be evicted in its turn.
class Reservations {
 public:
  // `pod` names its node and has a record.
  void Put(Pod pod);
  void Drop(const std::string& uid);

  // Those on this node that bind `pod`.
  [[nodiscard]] std::vector<const Pod*> Against(const Pod& pod, const std::string& node,
                                                const Ledger& ledger) const;

  [[nodiscard]] std::vector<std::string> Nodes() const;

  // The nodes on which one has ended since the last call.
  std::set<std::string> TakeFreedNodes() { return std::exchange(freed_, {}); }

 private:
  std::map<std::string, Pod> by_uid_;
  std::set<std::string> freed_;
};

}  // namespace gpuslice::scheduler

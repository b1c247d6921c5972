#pragma once

#include "simulation/moves.h"

namespace gpuslice::simulation {

// Finds the evictions that have yet to be followed by a more important pod getting a node. One is excused
// when such a pod, which would have fitted the victim's node, is deleted by its owner first. Where there are
// quotas, any pod of another team counts as more important. A gang that cannot become whole is evicted for
// nobody. For a move, a pod of the same priority will do.
class UnansweredEvictions {
 public:
  UnansweredEvictions(const Store& store, const Moves& moves, std::map<std::string, Gibibytes> cards_by_node)
      : store_(store), moves_(moves), cards_by_node_(std::move(cards_by_node)) {}

  // Call it after each change of the store.
  void Update();

  [[nodiscard]] const std::vector<Store::Eviction>& open() const { return open_; }

 private:
  [[nodiscard]] bool IsAnswered(const Store::Eviction& eviction) const;

  const Store& store_;
  const Moves& moves_;
  const std::map<std::string, Gibibytes> cards_by_node_;
  std::size_t seen_ = 0;
  std::vector<Store::Eviction> open_;
};

}  // namespace gpuslice::simulation

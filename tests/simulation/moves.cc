#include "simulation/moves.h"

#include <ranges>

namespace gpuslice::simulation {

void Moves::Update() {
  const std::map<std::string, Time> before = std::exchange(reserved_, {});
  const auto note = [&](const std::string& uid) {
    if (!before.contains(uid)) {
      World().Note("room is reserved to move " + uid);
      planned_.insert(uid);
    }
    const PodVersion pod = store_.Find(uid);
    const bool is_ending = pod && pod->is_deleting && !HasEnded(*pod);
    reserved_[uid] = is_ending || !before.contains(uid) ? World().now() : before.at(uid);
  };
  for (ControlPlane& plane : planes_) {
    if (plane.cache() == nullptr) continue;
    plane.cache()->WithLedger([&](const Ledger& ledger) {
      for (const std::string& node : ledger.promises().Nodes()) {
        for (const Promise* promise : ledger.promises().On(node)) {
          if (promise->terms.purpose == Promise::Purpose::kMove) note(promise->terms.awaited.front());
        }
      }
    });
  }
}

std::map<std::string, Time> Moves::Stranded() const {
  std::map<std::string, Time> stranded;
  for (const Store::Eviction& eviction : store_.evictions()) {
    const ApiPod& moved = *eviction.victim;
    if (!WasPlanned(moved.uid)) continue;
    const auto replacement = std::ranges::find_if(store_.log(), [&](const Change& it) {
      return it.after && !it.before && it.when >= eviction.when &&
             it.after->shape.controller == moved.shape.controller;
    });
    const PodVersion now = replacement != store_.log().end() ? store_.Find(replacement->after->uid) : nullptr;
    if (now && now->node.empty() && !now->is_deleting) stranded[moved.uid] = replacement->when;
  }
  return stranded;
}

}  // namespace gpuslice::simulation

#include "simulation/claims.h"

namespace gpuslice::simulation {

std::set<std::string> FirstFit(const Store& store, const ApiClaim& claim, const std::string& node) {
  const Json record =
      ParseJson(TextAt(store.nodes().at(node), "metadata", "annotations", "gpuslice.io/cards"))
          .value_or(nullptr);
  std::set<std::string> chosen;
  for (const Json& card : ItemsOf(At(record, "cards"))) {
    const std::string id = TextAt(card, "uuid");
    std::int64_t left = IntegerOf(At(card, "bytes")).value_or(0) >> 30;
    for (const auto& [name, other] : store.claims())
      left -= other.cards.contains(id) ? PeakOf(other.shape) : 0;
    if (left >= PeakOf(claim.shape)) chosen.insert(id);
    if (std::ssize(chosen) == claim.shape.cards) return chosen;
  }
  return {};
}

bool HasDevicesOn(const Store& store, const ApiPod& pod, const std::string& node) {
  if (!pod.shape.has_claim) return true;
  const auto found = store.claims().find(pod.uid);
  if (found == store.claims().end()) return false;
  const ApiClaim& claim = found->second;
  return claim.node.empty() ? !FirstFit(store, claim, node).empty() : claim.node == node;
}

bool AllocateAndReserve(Store& store, const ApiPod& pod, const std::string& node) {
  if (!pod.shape.has_claim) return true;
  if (store.IsDown() || !HasDevicesOn(store, pod, node)) return false;
  store.EditClaim(pod.uid, [&](ApiClaim& claim) {
    if (claim.node.empty()) claim.cards = FirstFit(store, claim, node);
    claim.node = node;
    claim.is_reserved = true;
  });
  return true;
}

void Deallocate(ApiClaim& claim) {
  claim = {.name = claim.name, .shape = claim.shape, .version = claim.version};
}

}  // namespace gpuslice::simulation

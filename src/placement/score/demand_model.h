#pragma once

#include <memory>

#include "model/snapshot.h"
#include "placement/score/card_worth.h"
#include "placement/score/demand.h"
#include "placement/score/stranding.h"

namespace gpuslice {

// One bit for each of DemandModel::kinds.
using KindSet = std::uint32_t;

// What the demand means for the cards that the cluster has. Its size is bounded, whatever the two are.
struct DemandModel {
  // The cards of one model and size.
  struct Kind {
    Card card;
    Units units;
    std::shared_ptr<const CardWorth> worth;
    Stranding stranding;
    double wanting_compute = 0;  // The part of the demand for it that asks for compute too.
  };
  // Pods that need several untouched cards on one node.
  struct MultiCardShape {
    std::size_t cards = 0;
    Host host;
    KindSet kinds = 0;
    double weight = 0;  // Its part of the demand.
  };

  std::vector<Kind> kinds;  // Those with the most memory in all. Empty only if the cluster has no cards.
  std::vector<MultiCardShape> multi_card_shapes;
  std::map<KindSet, double> choosy;  // The part of the demand that only these kinds can take.
};

DemandModel ModelDemand(const Demand& demand, const Snapshot& cluster);

// The position of the card's kind or, for a rare one, of the nearest in size. `kinds` is not empty.
std::size_t KindOf(const Card& card, const std::vector<DemandModel::Kind>& kinds);

}  // namespace gpuslice

#pragma once

#include "placement/score/demand_model.h"

namespace gpuslice {

// What is short in the cluster just now.
struct Prices {
  std::vector<double> kinds;  // For each of DemandModel::kinds, what its memory is worth. 1 is the usual.
  // For each of DemandModel::multi_card_shapes, what a card is worth more by being part of room for it, or of
  // room that would be whole if a few pods left.
  struct MultiCardShape {
    double ready = 0;
    double in_reach = 0;
  };
  std::vector<MultiCardShape> multi_card_shapes;
  double stranding = 0;
};

// What a node of one node class is worth to the pods to come, in MiB of GPU memory. It must not outlive its
// arguments.
class NodeWorth {
 public:
  // `node_class` and `model` have cards.
  NodeWorth(const Node& node_class, const DemandModel& model, const Prices& prices);

  // Of one card with this load, as if it stood alone.
  [[nodiscard]] double OfCard(std::size_t card, Load load) const;

  // What the node's worth falls by when `charge` and `host` are taken from the room.
  [[nodiscard]] double Loss(const Occupancy& occupancy, const Loads& charge, Host host) const;

  // What the room offers, by which Prices are set.
  struct Supply {
    double usable = 0;
    double stranded = 0;
    std::vector<double> untouched_by_kind;  // In MiB, as the others are.
    std::vector<double> room_by_shape;
  };
  void AddSupply(const Occupancy& occupancy, Supply& supply) const;

 private:
  struct CardTerms {
    double mebibytes = 0;  // 0 for a card that takes no pods.
    double part_per_byte = 0;
    double price = 1;
    std::size_t kind = 0;
    const CardWorth* worth = nullptr;
    double wanting_compute = 0;
  };
  struct Tally {
    double usable = 0;
    double priced = 0;
    std::size_t untouched = 0;
  };

  [[nodiscard]] static double Usable(const CardTerms& terms, Load load);
  static void Count(const CardTerms& terms, Load load, Tally& tally);
  [[nodiscard]] double Of(const Tally& tally, Host free, Host allocatable) const;

  const DemandModel& model_;
  const Prices& prices_;
  absl::InlinedVector<CardTerms, 8> cards_;
  // A node of mixed cards is taken for one of its largest, where the cards count together.
  const Stranding* stranding_ = nullptr;
  double card_mebibytes_ = 0;
  absl::InlinedVector<std::size_t, 17> multi_card_shapes_;  // Those that it could hold when empty.
};

// `leaving` is how many pods have lately left for each that came, from 0 to 1.
Prices PricesIn(const Snapshot& cluster, const DemandModel& model, double leaving);

}  // namespace gpuslice

#pragma once

#include "placement/score/demand_model.h"

namespace gpuslice {

// What is short in the cluster just now.
struct Prices {
  std::vector<double> kinds;  // For each of Lessons::kinds, what its memory is worth. 1 is the usual.
  // For each of Lessons::gangs, what a card is worth more by being part of room for it, or of room that would
  // be whole if a few pods left.
  struct Gang {
    double ready = 0;
    double in_reach = 0;
  };
  std::vector<Gang> gangs;
  double stranding = 0;
};

// What a node of one make is worth to the pods to come, in MiB of GPU memory. It must not outlive its
// arguments.
class NodeWorth {
 public:
  // `make` and `lessons` have cards.
  NodeWorth(const Node& make, const Lessons& lessons, const Prices& prices);

  // Of one card with this load, as if it stood alone.
  [[nodiscard]] double OfCard(std::size_t card, Load load) const;

  // What the node's worth falls by when `charge` and `host` are taken from the room.
  [[nodiscard]] double Loss(const Room& room, const Loads& charge, Host host) const;

  // What the room offers, by which Prices are set.
  struct Supply {
    double usable = 0;
    double stranded = 0;
    std::vector<double> untouched_by_kind;  // In MiB, as the others are.
    std::vector<double> room_by_gang;
  };
  void AddSupply(const Room& room, Supply& supply) const;

 private:
  struct Seat {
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

  [[nodiscard]] static double Usable(const Seat& seat, Load load);
  static void Count(const Seat& seat, Load load, Tally& tally);
  [[nodiscard]] double Of(const Tally& tally, Host free, Host allocatable) const;

  const Lessons& lessons_;
  const Prices& prices_;
  absl::InlinedVector<Seat, 8> seats_;
  // A node of mixed cards is taken for one of its largest, where the cards count together.
  const Stranding* stranding_ = nullptr;
  double card_mebibytes_ = 0;
  absl::InlinedVector<std::size_t, 17> gangs_;  // Those that it could hold when empty.
};

// `leaving` is how many pods have lately left for each that came, from 0 to 1.
Prices PricesIn(const Ledger& ledger, const Lessons& lessons, double leaving);

}  // namespace gpuslice

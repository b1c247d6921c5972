#pragma once

#include <expected>
#include <optional>

#include "placement/fit/mig_search.h"
#include "placement/fit/refusal.h"
#include "placement/fit/search.h"
#include "placement/score/policies.h"

// Does a pod fit a node, on which cards, and why not. Nothing here books.
namespace gpuslice {

struct Fit {
  Placement placement;
  Loads charge;
};

// One request on the nodes of one node class. It judges the cards alone. Memory is never pooled, so a node
// with enough in total may refuse. Ties go to the first card. It must not outlive its arguments.
class Placer {
 public:
  Placer(const Request& request, const Node& node_class, const Policy& policy);
  Placer(const Placer&) = delete;
  Placer& operator=(const Placer&) = delete;
  ~Placer() = default;

  [[nodiscard]] std::optional<Refusal> WhyNot(const Occupancy& occupancy, SearchBudget& budget) const;

  // The policy's cost, to compare with the same pod's on other nodes. None if it does not fit. A node on
  // which it would get a card with no compute left costs more than any other.
  [[nodiscard]] std::optional<double> Cost(const Occupancy& occupancy, SearchBudget& budget) const;
  // The same cost, of cards that are already chosen.
  [[nodiscard]] double CostOf(const Occupancy& occupancy, const Loads& charge) const;

  // `node` is of this node class, and names the cards.
  [[nodiscard]] std::expected<Fit, Refusal> Place(const Node& node, const Occupancy& occupancy,
                                                  SearchBudget& budget) const;

 private:
  [[nodiscard]] std::expected<Arrangement, Refusal> Choose(const Occupancy& occupancy,
                                                           SearchBudget& budget) const;
  [[nodiscard]] std::expected<Fit, Refusal> PlaceIsolated(const MigSearch& search, const Node& node,
                                                          const Occupancy& occupancy,
                                                          SearchBudget& budget) const;
  [[nodiscard]] double LinkCost(const LinkedSets& links, const Loads& booked, const Loads& charge) const;
  [[nodiscard]] Loads ChargeFor(const Arrangement& arrangement) const;
  [[nodiscard]] Refusal NamingSelectors(Refusal refusal) const;

  SearchInput input_;
  std::optional<Refusal> hopeless_;  // Whatever the room.
  std::string rules_against_cards_;
  std::vector<Loads> loads_;  // Each group's on each card.
  std::unique_ptr<Scorer> scorer_;
  std::optional<MigSearch> mig_;  // For an isolated request, in place of `loads_`.
};

// The same for one node, whose CPU and memory are not known.
std::expected<Fit, Refusal> Place(const Request& request, const Node& node, const Loads& booked,
                                  const Policy& policy, SearchBudget& budget);

// Whether every card of a placement that Locate or Place returned for this node suits the request, and takes
// its load.
// `booked` and `earlier` are as in OtherLoad.
bool FitsAsPlaced(const Request& request, const Placement& located, const Node& node, const Loads& booked,
                  const Loads& earlier);

}  // namespace gpuslice

#pragma once

#include "placement/fit/refusal.h"
#include "placement/fit/search.h"

namespace gpuslice {

// Finds a MIG instance for each container of an isolated request: a MIG device that no pod is on, or a
// profile and a position on an on-demand card. It must not outlive `input`.
class MigSearch {
 public:
  struct Instance {
    std::size_t card = 0;
    std::string profile;
    std::optional<int> start;  // None for a MIG device.
    Load load;
  };
  struct Choice {
    std::vector<std::pair<std::size_t, const Instance*>> by_group;  // Positions in SearchInput::groups.
    Loads charge;
  };

  explicit MigSearch(const SearchInput& input);

  // Whatever the room.
  [[nodiscard]] const std::optional<Refusal>& WhyNever() const { return hopeless_; }

  [[nodiscard]] std::expected<Choice, Refusal> Choose(const Occupancy& occupancy, SearchBudget& budget) const;

  // The smallest instances cost the least, and among those the ones that leave the most profiles possible.
  [[nodiscard]] double CostOf(const Loads& booked, const Loads& charge) const;

 private:
  // One for each card that a group asks for.
  struct Want {
    std::size_t group = 0;
    bool only_starts = false;  // Its containers are all init containers.
  };
  struct Progress;

  [[nodiscard]] std::vector<Instance> InstancesFor(const ContainerGroup& group) const;
  [[nodiscard]] Refusal WhyNoneIsFree(std::size_t group) const;
  [[nodiscard]] double CardCost(std::size_t card, Load booked, Load added) const;
  [[nodiscard]] const Instance* Reusable(const Want& want, const Choice& choice) const;
  [[nodiscard]] std::vector<const Instance*> FreeFor(std::size_t group, const Progress& progress) const;
  bool ChooseFrom(std::size_t want, Progress& progress) const;

  const SearchInput& input_;
  std::vector<std::vector<Instance>> instances_;  // By group: all that would hold it on an empty node.
  std::vector<Refusal> if_taken_;                 // By group.
  std::vector<Want> wants_;                       // The largest first, and init containers last.
  std::optional<Refusal> hopeless_;
};

}  // namespace gpuslice

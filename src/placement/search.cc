#include "placement/search.h"

#include <iterator>
#include <tuple>
#include <utility>

namespace gpuslice {
namespace {

constexpr int kFreeRetreats = 64;

class Search {
 public:
  Search(const Request& request, const std::vector<Group>& groups, const Node& node, const Loads& booked,
         const Policy& policy, SearchBudget& budget)
      : request_(request),
        groups_(groups),
        node_(node),
        booked_(booked),
        policy_(policy),
        budget_(budget),
        occupants_(node.cards.size()) {}

  std::expected<std::vector<std::vector<std::size_t>>, SearchFailure> Run() && {
    if (PlaceFrom(0)) return std::move(occupants_);
    return std::unexpected(gave_up_ ? SearchFailure::kTooLong : SearchFailure::kNoArrangement);
  }

 private:
  struct Option {
    std::size_t card = 0;
    std::vector<std::size_t> occupants;  // With the group added.
    Bytes growth;                        // Of the pod's peak on the card.
    double cost = 0;
  };

  [[nodiscard]] Load Peak(std::size_t card, const std::vector<std::size_t>& containers) const {
    return PeakLoad(request_, containers, node_.cards[card].size, node_.units);
  }

  // The cards that can take the group, best first. Growth comes before cost so that an init container
  // reuses the room that its pod books anyway.
  [[nodiscard]] std::vector<Option> OptionsFor(const Group& group) const {
    std::vector<Option> options;
    for (std::size_t card = 0; card < node_.cards.size(); ++card) {
      if (!TakesPods(node_.cards[card]) || !Tolerates(request_, group, booked_[card])) continue;
      Option option{.card = card};
      std::ranges::merge(occupants_[card], group.containers, std::back_inserter(option.occupants));
      const Load after = Peak(card, option.occupants);
      if (!Holds(node_.cards[card], booked_[card] + after)) continue;
      option.growth = after.memory - Peak(card, occupants_[card]).memory;
      option.cost = policy_.CardCost(node_.cards[card], booked_[card], after);
      options.push_back(std::move(option));
    }
    std::ranges::stable_sort(options, {}, [](const Option& o) { return std::pair(o.growth, o.cost); });
    return options;
  }

  // Whether whatever fits on one of the two cards would fit on the other.
  [[nodiscard]] bool Interchangeable(std::size_t a, std::size_t b) const {
    if (node_.cards[a].size != node_.cards[b].size) return false;
    if (only_sums_matter_) return booked_[a] + Peak(a, occupants_[a]) == booked_[b] + Peak(b, occupants_[b]);
    return booked_[a] == booked_[b] && occupants_[a] == occupants_[b];
  }

  // NOLINTBEGIN(misc-no-recursion): the depth is the number of cards that the pod's containers ask for.
  bool PlaceFrom(std::size_t group) {
    if (group == groups_.size()) return true;
    std::vector<Option> options = OptionsFor(groups_[group]);
    return Choose(group, options, 0, groups_[group].cards);
  }

  bool Choose(std::size_t group, std::vector<Option>& options, std::size_t first, std::size_t wanted) {
    if (wanted == 0) return PlaceFrom(group + 1);
    for (std::size_t i = first; i + wanted <= options.size(); ++i) {
      Option& option = options[i];
      if (i > first && Interchangeable(options[i - 1].card, option.card)) continue;

      std::swap(occupants_[option.card], option.occupants);
      if (Choose(group, options, i + 1, wanted - 1)) return true;
      std::swap(occupants_[option.card], option.occupants);
      gave_up_ = gave_up_ || (++retreats_ > kFreeRetreats && --budget_.retreats < 0);
      if (gave_up_) return false;
    }
    return false;
  }
  // NOLINTEND(misc-no-recursion)

  const Request& request_;
  const std::vector<Group>& groups_;
  const Node& node_;
  const Loads& booked_;
  const Policy& policy_;
  SearchBudget& budget_;
  // Unless an init container's room is reused, or a container minds what other pods have booked.
  const bool only_sums_matter_ =
      std::ranges::all_of(request_.containers, [](const ContainerRequest& container) {
        return container.role != Role::kInit && container.sharing == Sharing::kAny;
      });
  std::vector<std::vector<std::size_t>> occupants_;
  int retreats_ = 0;
  bool gave_up_ = false;
};

}  // namespace

std::expected<std::vector<std::vector<std::size_t>>, SearchFailure> Arrange(
    const Request& request, std::vector<Group> groups, const Node& node, const Loads& booked,
    const Policy& policy, SearchBudget& budget) {
  const Bytes largest_card = std::ranges::max_element(node.cards, {}, &Card::size)->size;
  std::ranges::stable_sort(groups, std::greater(), [&](const Group& group) {
    return std::pair(PeakLoad(request, group.containers, largest_card, node.units), group.cards);
  });
  return Search(request, groups, node, booked, policy, budget).Run();
}

}  // namespace gpuslice

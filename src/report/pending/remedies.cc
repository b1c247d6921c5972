#include "report/pending/remedies.h"

#include <fmt/format.h>

#include "api/compat/gpushare.h"
#include "base/text.h"
#include "placement/fit/node_filter.h"
#include "report/card_names.h"

namespace gpuslice::report {
namespace {

bool IsClosedByOperator(const Card& card) { return card.healthy && (card.cordoned || card.withdrawn); }

// The closed cards that the pod would get if they were open. None if that would not help.
std::vector<Card> CardsToOpen(const Pod& pod, const std::optional<Allowance>& allowance,
                              const NodeInfo& info) {
  Node opened = info.node;
  for (Card& card : opened.cards) card.cordoned = card.withdrawn = false;
  const NodeInfo supposed{
      .node_class = std::make_shared<const Node>(opened), .occupancy = info.occupancy, .node = opened};
  const auto fit = NodeFilter(pod, TightestFit(), allowance).Place(supposed);
  std::vector<Card> cards;
  for (std::size_t i = 0; fit && i < fit->charge.size(); ++i) {
    if (fit->charge[i] != Load{} && IsClosedByOperator(info.node.cards[i]))
      cards.push_back(info.node.cards[i]);
  }
  return cards;
}

Advice AdviceOnOpening(const std::string& node, const std::vector<Card>& cards) {
  std::vector<std::string> numbers;
  numbers.reserve(cards.size());
  std::string cordoned;
  for (const Card& card : cards) {
    numbers.push_back(NumberOf(card));
    if (card.cordoned) cordoned += " " + IndexOf(card);
  }
  std::vector<std::string> steps;
  if (!cordoned.empty())
    steps.push_back(fmt::format("run kubectl gpuslice uncordon {}{}", ShellWord(node), cordoned));
  if (std::ranges::any_of(cards, &Card::withdrawn)) {
    steps.push_back(fmt::format("take it off the list with kubectl edit configmap {} -n {}",
                                ShellWord("unhealthy-gpu-" + node), gpushare::kWithdrawalsNamespace));
  }
  const bool is_one = cards.size() == 1;
  const std::string& why = cards.front().cordon_reason;
  return {.cause = fmt::format("{} {} of {} {} room but {} {}{}", is_one ? "card" : "cards",
                               Join(numbers, ", "), node, is_one ? "has" : "have", is_one ? "is" : "are",
                               cordoned.empty() ? "closed" : "cordoned", why.empty() ? "" : " (" + why + ")"),
          .remedy = "ask an operator to " + Join(steps, " and ")};
}

}  // namespace

std::optional<Advice> AdviceOnClosedCards(const Pod& pod, const std::optional<Allowance>& allowance,
                                          std::span<const NodeInfo* const> nodes) {
  const NodeInfo* first = nullptr;
  std::vector<Card> to_open;
  for (const NodeInfo* info : nodes) {
    if (std::ranges::none_of(info->node_class->cards, IsClosedByOperator) ||
        (first != nullptr && first->node.name < info->node.name))
      continue;
    if (std::vector<Card> cards = CardsToOpen(pod, allowance, *info); !cards.empty()) {
      first = info;
      to_open = std::move(cards);
    }
  }
  return first != nullptr ? std::optional(AdviceOnOpening(first->node.name, to_open)) : std::nullopt;
}

Advice AdviceOnCordonedNodes(std::span<const NodeInfo* const> nodes) {
  const std::string& name = std::ranges::min(nodes, {}, [](const NodeInfo* info) {
                              return std::string_view(info->node.name);
                            })->node.name;
  return {.cause = fmt::format("node {} has room but is cordoned", name),
          .remedy = "ask an operator to run kubectl uncordon " + ShellWord(name)};
}

std::optional<Advice> AdviceIfWaitingIsInVain(const Pod& pod, std::span<const NodeInfo* const> nodes) {
  NodeFilter filter(pod, TightestFit());
  bool foreign_memory_matters = false;
  bool has_foreign_instances = false;
  for (const NodeInfo* info : nodes) {
    Occupancy empty = EmptyOccupancy(info->node);
    filter.Suppose(*info, empty);
    if (!filter.WhyNot(*info)) return std::nullopt;
    if (foreign_memory_matters || empty.booked == Loads(empty.booked.size())) continue;
    has_foreign_instances = std::ranges::any_of(empty.booked, [](Load load) { return load.slices != 0; });
    empty.booked = Loads(empty.booked.size());
    filter.Suppose(*info, std::move(empty));
    foreign_memory_matters = !filter.WhyNot(*info);
  }
  if (foreign_memory_matters && has_foreign_instances && IsIsolated(pod.request)) {
    return Advice{.cause = "waiting will not remove those that are no pod's",
                  .remedy = "ask for less, or ask an operator to destroy them with nvidia-smi mig"};
  }
  if (foreign_memory_matters) {
    return Advice{.cause = "processes outside gpuslice hold the memory",
                  .remedy =
                      "ask for less, or ask an operator to end those processes; kubectl gpuslice status "
                      "names their cards"};
  }
  return Advice{.cause = "it would not fit even if every other pod ended",
                .remedy = "ask for less, or split it into smaller pods"};
}

}  // namespace gpuslice::report

#include <gmock/gmock.h>

#include "model/builders.h"
#include "placement/fit/place.h"

namespace gpuslice {
namespace {

using Pairs = std::vector<std::pair<std::size_t, std::size_t>>;

// Each half of the cards is on a NUMA node of its own.
Node NodeLinkedBy(std::size_t cards, const Pairs& by_two, const Pairs& by_one = {}) {
  Node node = builders::NodeOf("n", std::vector(cards, 32));
  for (std::size_t a = 0; a < cards; ++a) {
    node.cards[a].numa_node = a < cards / 2 ? 0 : 1;
    for (std::size_t b = 0; b < a; ++b) {
      Link link{.pcie = a / 2 == b / 2 ? PciePath::kSwitch : PciePath::kHostBridge};
      if (node.cards[a].numa_node != node.cards[b].numa_node) link.pcie = PciePath::kSystem;
      if (std::ranges::contains(by_one, std::pair(b, a))) link.nvlinks = 1;
      if (std::ranges::contains(by_two, std::pair(b, a))) link.nvlinks = 2;
      SetLink(node, a, b, link);
    }
  }
  return node;
}

Node Dgx1() {
  return NodeLinkedBy(8, {{0, 3}, {0, 4}, {1, 2}, {1, 5}, {2, 3}, {4, 7}, {5, 6}, {6, 7}},
                      {{0, 1}, {0, 2}, {1, 3}, {2, 6}, {3, 7}, {4, 5}, {4, 6}, {5, 7}});
}

Request WholeCards(std::size_t count) {
  return {.containers = {builders::Asking("main", 32, Role::kApp, count)}};
}

struct LinkTrial {
  Node node;
  Loads booked = Loads(node.cards.size());

  LinkTrial& Taking(const std::vector<std::size_t>& cards) {
    for (const std::size_t card : cards) booked[card] = {.memory = GiB(32), .pods = 1};
    return *this;
  }

  // Such as "0 3", with a bar between containers.
  std::string Cards(const Request& request) {
    SearchBudget budget;
    const Placer placer(request, node, TightestFit());
    const auto fit = placer.Place(node, {.booked = booked}, budget);
    EXPECT_EQ(fit.has_value(), !placer.WhyNot({.booked = booked}, budget));
    if (!fit) return Describe(fit.error());
    if (request.containers.size() == 1) {
      EXPECT_EQ(placer.Cost({.booked = booked}, budget), placer.CostOf({.booked = booked}, fit->charge));
    }
    AddTo(booked, fit->charge);
    std::string text;
    for (const auto& [name, ids] : fit->placement.cards) {
      if (!text.empty()) text += " |";
      for (const std::string& id : ids) text.append(text.empty() ? "" : " ").append(id);
    }
    return text;
  }
};

TEST(Links, FourPairsOnADgx1AllHaveTwoLinksAndLeaveAFourAsLongAsTheyCan) {
  LinkTrial trial{.node = Dgx1()};
  for (const char* expected : {"0 3", "1 2", "4 7", "5 6"}) EXPECT_EQ(trial.Cards(WholeCards(2)), expected);
}

TEST(Links, FourCardsGetAFullyLinkedSet) {
  EXPECT_EQ(LinkTrial{.node = Dgx1()}.Taking({1}).Cards(WholeCards(4)), "4 5 6 7");
}

TEST(Links, EachContainerGetsALinkedSet) {
  const Request two{
      .containers = {builders::Asking("a", 32, Role::kApp, 2), builders::Asking("b", 32, Role::kApp, 2)}};
  EXPECT_EQ(LinkTrial{.node = NodeLinkedBy(4, {{0, 2}, {1, 3}})}.Cards(two), "0 2 | 1 3");
  const auto cost_on = [&](const Node& node) {
    SearchBudget budget;
    return Placer(two, node, TightestFit()).Cost({.booked = Loads(node.cards.size())}, budget);
  };
  EXPECT_LT(cost_on(NodeLinkedBy(6, {{0, 2}, {1, 3}})), cost_on(NodeLinkedBy(4, {})));
}

TEST(Links, SingleCardsGoBesideBusyOnes) {
  LinkTrial trial{.node = NodeLinkedBy(4, {{0, 2}, {1, 3}})};
  EXPECT_EQ(trial.Taking({1}).Cards(WholeCards(1)), "3");
  EXPECT_EQ(trial.Cards(WholeCards(2)), "0 2");
}

TEST(Links, SixteenCardsAreSearchedWithoutTryingEverySet) {
  EXPECT_EQ(LinkTrial{.node = NodeLinkedBy(16, {})}.Taking({0}).Cards(WholeCards(8)),
            "8 9 10 11 12 13 14 15");
}

TEST(Links, ALinkedSetOutweighsATighterNode) {
  const Node node = Dgx1();
  const Request request = WholeCards(2);
  const Placer placer(request, node, TightestFit());
  const auto cost_beside = [&](const std::vector<std::size_t>& busy) {
    SearchBudget budget;
    return placer.Cost({.booked = LinkTrial{.node = node}.Taking(busy).booked}, budget);
  };
  EXPECT_LT(cost_beside({}), cost_beside({2, 3, 4, 5, 6, 7})) << "two links before one";
  EXPECT_LT(cost_beside({2, 3, 4, 5, 6, 7}), cost_beside({1, 2, 3, 4, 6, 7})) << "one before none";
}

TEST(Links, RequiredOnesAreWaitedFor) {
  Request request = WholeCards(2);
  EXPECT_EQ(LinkTrial{.node = Dgx1()}.Taking({1, 2, 3, 4, 6, 7}).Cards(request), "0 5");
  request.needs_nvlink = true;
  EXPECT_THAT(LinkTrial{.node = Dgx1()}.Taking({1, 2, 3, 4, 6, 7}).Cards(request),
              testing::HasSubstr("all joined by NVLink, but the cards that have room are not; wait"));
  EXPECT_THAT(LinkTrial{.node = builders::NodeOf("n", {32, 32})}.Cards(request),
              testing::HasSubstr("no such set"));
}

TEST(Links, NumaBindingOutweighsNvlink) {
  Request request = WholeCards(2);
  request.needs_one_numa_node = true;
  EXPECT_EQ(LinkTrial{.node = NodeLinkedBy(4, {{0, 2}})}.Taking({3}).Cards(request), "0 1");
  EXPECT_THAT(LinkTrial{.node = Dgx1()}.Taking({1, 2, 3, 5, 6, 7}).Cards(request),
              testing::HasSubstr("on one NUMA node"));
}

}  // namespace
}  // namespace gpuslice

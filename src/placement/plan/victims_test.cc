#include "placement/plan/victims.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>
#include <ranges>

#include "model/builders.h"
#include "placement/plan/vacancies.h"

namespace gpuslice::builders {
namespace {

class Victims : public testing::Test {
 protected:
  void SetUp() override { ledger.ReplaceNodes({NodeOf("n", {16, 16, 16})}); }

  void Runs(const std::string& name, int size, int card, int priority, bool is_ending = false) {
    Pod pod = PlacedOn(PodOf(name, size), "n", OnCard(card));
    pod.priority = priority;
    pod.is_ending = is_ending;
    ledger.PutPod(pod, 0);
  }

  [[nodiscard]] std::expected<Eviction, std::set<Protection>> For(int size, std::size_t cards = 1) const {
    Pod pod = PodOf("urgent", size);
    pod.priority = 3;
    pod.request.containers.front().cards = cards;
    const auto protection = [&](const Pod& victim) {
      return covered.contains(victim.name) ? &budget : nullptr;
    };
    const auto loss = [&](const Pod& victim) {
      return losses.contains(victim.name) ? losses.at(victim.name) : Loss::kNotRecreated;
    };
    VictimRules rules(ledger.snapshot(), pod, {}, protection);
    return PlanEviction(*ledger.FindNodeInfo("n"), pod, rules, loss);
  }

  static std::string Names(const std::expected<Eviction, std::set<Protection>>& eviction) {
    if (!eviction)
      return eviction.error().empty() ? "impossible" : "blocked by " + eviction.error().begin()->name;
    std::string names;
    for (const Victim& victim : eviction->victims) names += victim.pod().name;
    std::ranges::sort(names);
    return names;
  }

  Ledger ledger;
  Protection budget{.name = "the budget"};
  std::set<std::string> covered;
  std::map<std::string, Loss> losses;
};

TEST_F(Victims, AnIdlePodGoesFirstWhateverItsPriorityUnlessItsReplacementWouldTakeTheRoom) {
  Runs("a", 16, 0, 0);
  Runs("b", 16, 1, 3);
  Runs("c", 16, 2, 9);
  const auto victims_while_idle = [&](const std::string& name) {
    Node node = NodeOf("n", {16, 16, 16});
    node.idle_pods = {name};
    ledger.PutNode(node);
    return Names(For(16));
  };
  EXPECT_EQ(victims_while_idle("none"), "a");
  EXPECT_EQ(victims_while_idle("b"), "b");
  EXPECT_EQ(victims_while_idle("c"), "c");
  Pod replicated = *ledger.FindPod("c");
  replicated.owner = Controller::kController;
  ledger.PutPod(replicated, 0);
  EXPECT_EQ(victims_while_idle("c"), "a");
}

TEST_F(Victims, AreOnTheRightCardsOrNone) {
  Runs("a", 4, 0, 0);
  Runs("b", 10, 0, 3);
  Runs("c", 6, 1, 1);
  Runs("d", 6, 1, 1);
  Runs("e", 16, 2, 2);
  EXPECT_EQ(Names(For(6)), "a");
  EXPECT_EQ(Names(For(16)), "cd") << "two less important before one more important";
  covered = {"c"};
  EXPECT_EQ(Names(For(16)), "e");
  EXPECT_EQ(Names(For(16, 2)), "blocked by the budget");
  covered = {};
  EXPECT_EQ(Names(For(16, 2)), "cde");
  EXPECT_EQ(Names(For(16, 3)), "impossible") << "an equal is never evicted";
  Runs("e", 16, 2, 2, true);
  EXPECT_EQ(Names(For(16)), "") << "it waits for a pod that is ending anyway";
}

TEST_F(Victims, LoseLeastAndThenAreFewAndSmall) {
  Runs("a", 16, 0, 0);
  Runs("b", 10, 1, 0);
  Runs("c", 6, 1, 0);
  Runs("d", 3, 2, 0);
  Runs("e", 3, 2, 0);
  Runs("f", 10, 2, 3);
  EXPECT_EQ(Names(For(6)), "c");
  losses["a"] = Loss::kWaitsForRoom;
  EXPECT_EQ(Names(For(6)), "a");
  losses["d"] = losses["e"] = Loss::kRestartsElsewhere;
  EXPECT_EQ(Names(For(6)), "de");
  covered = {"d", "e", "a"};
  budget.evictions_allowed = 1;
  EXPECT_EQ(Names(For(6)), "a");
}

TEST_F(Victims, AreNeverStaticPods) {
  Runs("a", 16, 0, 3);
  Runs("b", 16, 1, 3);
  Pod mirror = PlacedOn(PodOf("mirror", 16), "n", OnCard(2));
  mirror.owner = Controller::kKubelet;
  ledger.PutPod(mirror, 0);
  EXPECT_EQ(Names(For(4)), "impossible");
}

TEST_F(Victims, LoseLeastIfTheirReplacementHasACard) {
  Runs("a", 16, 0, 0);
  Runs("b", 4, 1, 0);
  Runs("c", 11, 2, 0);
  ledger.PutNode(NodeOf("spare", {8}));
  const auto loss_of = [&](const std::string& name, Controller owner) {
    Pod pod = *ledger.FindPod(name);
    pod.owner = owner;
    return Vacancies(ledger.snapshot()).LossOf(pod);
  };
  EXPECT_EQ(loss_of("b", Controller::kNone), Loss::kNotRecreated);
  EXPECT_EQ(loss_of("a", Controller::kController), Loss::kWaitsForRoom);
  EXPECT_EQ(loss_of("c", Controller::kController), Loss::kRestartsElsewhere) << "on the second card";
  Runs("c", 16, 2, 0);
  EXPECT_EQ(loss_of("b", Controller::kController), Loss::kRestartsElsewhere) << "on the spare node";
  EXPECT_EQ(loss_of("b", Controller::kDaemonSet), Loss::kWaitsForRoom) << "its own card does not count";
}

class RandomVictims : public Victims {
 protected:
  // Fills the cards, and returns the mildest of all the sets that make room on one within the budget.
  std::optional<Severity> FillAndSearch(std::minstd_rand& random, int wanted) {
    const auto draw = [&](int least, int most) { return std::uniform_int_distribution(least, most)(random); };
    ledger.ReplacePods({}, 0);
    covered.clear();
    std::optional<Severity> best;
    for (int card = 0; card < 3; ++card) {
      std::vector<std::tuple<std::string, int, int>> pods;
      int free = 16;
      while (free > 2) {
        const auto [name, size, priority] = pods.emplace_back(fmt::format("{}-{}", card, pods.size()),
                                                              draw(2, std::min(free, 8)), draw(0, 3));
        Runs(name, size, card, priority);
        losses[name] = static_cast<Loss>(draw(0, 2));
        if (draw(0, 1) == 0) covered.insert(name);
        free -= size;
      }
      for (unsigned subset = 1; subset < 1U << pods.size(); ++subset) {
        Severity severity;
        std::int64_t of_budget = 0;
        for (const auto& [i, pod] : std::views::enumerate(pods)) {
          const auto& [name, size, priority] = pod;
          if ((subset >> i & 1U) != 0) severity.Add(priority, losses[name], GiB(size));
          of_budget += (subset >> i & 1U) != 0 && covered.contains(name) ? 1 : 0;
        }
        if (GiB(free) + severity.memory >= GiB(wanted) && severity.highest_priority < 3 &&
            of_budget <= budget.evictions_allowed)
          best = std::min(best.value_or(severity), severity);
      }
    }
    return best;
  }
};

TEST_F(RandomVictims, ForOneCardMatchTheBestOfEverySubset) {
  for (unsigned seed = 0; seed < 600; ++seed) {
    std::minstd_rand random(seed + 1);
    const bool budget_interferes = seed % 2 == 1;
    budget.evictions_allowed = budget_interferes ? 1 : 99;
    const auto compared = [&](const Severity& it) {
      return budget_interferes ? std::vector{it.highest_priority}
                               : std::vector<std::int64_t>{it.highest_priority, it.not_recreated,
                                                           it.waiting_for_room, it.count};
    };
    const int wanted = 4 + static_cast<int>(seed % 13);
    const std::optional<Severity> best = FillAndSearch(random, wanted);
    const auto found = For(wanted);
    ASSERT_EQ(found ? std::optional(compared(found->severity)) : std::nullopt, best.transform(compared))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace gpuslice::builders

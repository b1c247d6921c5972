#include "placement/victims.h"

#include <gmock/gmock.h>

#include <random>

#include "model/builders.h"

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

  [[nodiscard]] std::optional<Eviction> For(int size, std::size_t cards = 1,
                                            const std::set<std::string>& spared = {}) const {
    Pod pod = PodOf("urgent", size);
    pod.priority = 3;
    pod.request.containers.front().cards = cards;
    return PlanEviction(ledger, *ledger.FindAccount("n"), pod, {}, spared);
  }

  static std::string Names(const std::optional<Eviction>& eviction) {
    if (!eviction) return "impossible";
    std::string names;
    for (const Pod& victim : eviction->victims) names += victim.name;
    std::ranges::sort(names);
    return names;
  }

  Ledger ledger;
};

TEST_F(Victims, AreOnTheRightCardsOrNone) {
  Runs("a", 4, 0, 0);
  Runs("b", 10, 0, 3);
  Runs("c", 6, 1, 1);
  Runs("d", 6, 1, 1);
  Runs("e", 16, 2, 2);
  EXPECT_EQ(Names(For(6)), "a");
  EXPECT_EQ(Names(For(16)), "cd") << "two less important before one more important";
  EXPECT_EQ(Names(For(16, 1, {"c"})), "e");
  EXPECT_EQ(Names(For(16, 2)), "cde");
  EXPECT_EQ(Names(For(16, 3)), "impossible") << "an equal is never evicted";
  Runs("e", 16, 2, 2, true);
  EXPECT_EQ(Names(For(16)), "") << "it waits for a pod that is ending anyway";
}

TEST_F(Victims, AreNoneForAPodOverItsQuota) {
  for (const int card : {0, 1, 2}) Runs(std::to_string(card), 16, card, 0);
  ledger.SetQuotas({{"ns", {.space = "ns", .name = "q", .limits = {{.hard = GiB(50).count()}}}}});
  EXPECT_EQ(Names(For(4)), "impossible");
}

TEST_F(Victims, ForOneCardMatchTheBestOfEverySubset) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::minstd_rand random(seed + 1);
    const auto draw = [&](int least, int most) { return std::uniform_int_distribution(least, most)(random); };
    ledger.ReplacePods({}, 0);
    const int wanted = draw(4, 16);
    std::optional<std::pair<int, std::size_t>> best;  // The highest priority, and the count.
    for (int card = 0; card < 3; ++card) {
      std::vector<std::pair<int, int>> pods;
      int free = 16;
      while (free > 2) {
        const auto [size, priority] = pods.emplace_back(draw(2, std::min(free, 8)), draw(0, 3));
        Runs(std::to_string(card) + "-" + std::to_string(pods.size()), size, card, priority);
        free -= size;
      }
      for (unsigned subset = 1; subset < 1U << pods.size(); ++subset) {
        int room = free;
        std::pair<int, std::size_t> severity(0, 0);
        for (std::size_t i = 0; i < pods.size(); ++i) {
          if ((subset >> i & 1U) == 0) continue;
          room += pods[i].first;
          severity = {std::max(severity.first, pods[i].second), severity.second + 1};
        }
        if (room >= wanted && severity.first < 3) best = std::min(best.value_or(severity), severity);
      }
    }
    const auto found = For(wanted).transform([](const Eviction& eviction) {
      return std::pair(int{std::ranges::max(eviction.victims, {}, &Pod::priority).priority},
                       eviction.victims.size());
    });
    ASSERT_EQ(found, best) << "seed " << seed;
  }
}

}  // namespace
}  // namespace gpuslice::builders

#include "simgpu/timeline.h"

#include <gtest/gtest.h>

#include <memory>

namespace gpuslice::simgpu {
namespace {

constexpr std::uint64_t kMs = 1'000'000;

struct TwoCards {
  TwoCards() {
    for (Timeline& card : cards) {
      for (const std::uint32_t client : {0U, 1U}) card.Join(client, {.container = client, .switch_cost = 0});
    }
  }

  void RunFor(std::uint64_t length) {
    for (const std::uint64_t end = cards[0].now() + length; cards[0].now() < end;) {
      const std::uint64_t next = cards[0].now() + (kMs / 10);
      for (const std::size_t card : {0U, 1U}) cards[card].RunUntil(next, (*markers)[card], arrivals);
    }
  }

  std::array<Timeline, 2> cards;
  std::unique_ptr<std::array<Markers, 2>> markers = std::make_unique<std::array<Markers, 2>>();
  Arrivals arrivals{};
};

TEST(Timeline, GivesEqualTurnsWhateverTheLengthOfTheKernels) {
  TwoCards it;
  it.cards[0].Launch(0, 500 * kMs);
  for (int kernel = 0; kernel < 5000; ++kernel) it.cards[0].Launch(1, kMs / 50);
  it.RunFor(100 * kMs);
  EXPECT_EQ(it.cards[0].TimeUsedBy(0), 50 * kMs);
  EXPECT_EQ(it.cards[0].TimeUsedBy(1), 50 * kMs);
  it.RunFor(200 * kMs);
  EXPECT_EQ(it.cards[0].TimeUsedBy(0), 200 * kMs) << "a client that is alone gets every turn";
}

TEST(Timeline, TurnsCanDifferAndEachSwitchCostsTime) {
  TwoCards it;
  it.cards[0].Join(0, {.container = 0, .turn = 6 * kMs, .switch_cost = kMs});
  it.cards[0].Join(1, {.container = 1, .turn = 2 * kMs, .switch_cost = kMs});
  for (const std::size_t client : {0U, 1U}) it.cards[0].Launch(client, 500 * kMs);
  it.RunFor(100 * kMs);
  EXPECT_EQ(it.cards[0].TimeUsedBy(0), 60 * kMs);
  EXPECT_EQ(it.cards[0].TimeUsedBy(1), 20 * kMs);
}

TEST(Timeline, AnEventsTimeIncludesOtherClientsTurns) {
  TwoCards it;
  it.cards[0].Launch(0, 500 * kMs);
  it.RunFor(kMs);
  const Marker& before = it.cards[0].Mark(1, {}, (*it.markers)[0]);
  it.cards[0].Launch(1, 5 * kMs);
  const Marker& after = it.cards[0].Mark(1, {}, (*it.markers)[0]);
  it.RunFor(20 * kMs);
  EXPECT_EQ(after.reached_at - before.reached_at, 10 * kMs) << "1 + 2 + 2 ms are the other's";
}

TEST(Timeline, ACollectiveSpinsUntilItsPeerStartsAndTheSpinCountsAsUse) {
  TwoCards it;
  const auto launch = [&](std::uint32_t rank) {
    it.cards[rank].Mark(0, {.rank = rank, .ranks = 2, .round = 1}, (*it.markers)[rank]);
    it.cards[rank].Launch(0, kMs);
  };
  launch(1);
  it.RunFor(30 * kMs);
  EXPECT_EQ(it.cards[1].client(0).done, 0);
  launch(0);
  it.RunFor(30 * kMs);
  EXPECT_EQ(it.cards[0].TimeUsedBy(0), kMs);
  EXPECT_EQ(it.cards[1].TimeUsedBy(0), 31 * kMs);
}

TEST(Timeline, UtilisationIsThatOfTheLastWholePeriod) {
  TwoCards it;
  it.cards[0].Launch(0, 50 * kMs);
  it.RunFor(160 * kMs);
  EXPECT_EQ(it.cards[0].BusyPercent(), 0);
  it.RunFor(10 * kMs);
  EXPECT_EQ(it.cards[0].BusyPercent(), 30);
  it.RunFor(170 * kMs);
  EXPECT_EQ(it.cards[0].BusyPercent(), 0);
}

}  // namespace
}  // namespace gpuslice::simgpu

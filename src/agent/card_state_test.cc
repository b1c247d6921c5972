#include "agent/card_state.h"

#include <gtest/gtest.h>

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

TEST(CardHealth, ACardThatFlapsStaysOutLongerAndIsForgivenInTime) {
  CardHealth health(60s);
  Time now = Time() + 1h;
  const auto seconds_out = [&] {
    EXPECT_TRUE(health.Fail("Xid 79", now));
    const Time failed = now;
    while (!health.Pass(now)) now += 1s;
    return (now - failed) / 1s;
  };
  for (const int expected : {60, 120, 240, 480, 960, 1920, 3840, 3840}) EXPECT_EQ(seconds_out(), expected);
  now += 2h;
  EXPECT_EQ(seconds_out(), 60);
}

TEST(CardHealth, AFaultThatLastsKeepsTheCardOutAndIsToldOnce) {
  CardHealth health(60s);
  const Time start = Time() + 1h;
  EXPECT_TRUE(health.Fail("Xid 79", start));
  EXPECT_FALSE(health.Fail("lost", start + 50s));
  EXPECT_FALSE(health.Pass(start + 100s));
  EXPECT_EQ(health.fault(), "Xid 79");
  EXPECT_TRUE(health.Pass(start + 110s));
}

TEST(ForeignMemory, IsWhatLastsBeyondThePodsOwn) {
  ForeignMemory foreign;
  const auto after = [&](int readings, int used, int by_pods) {
    Bytes believed;
    for (int i = 0; i < readings; ++i) believed = foreign.Take(MiB(used), MiB(by_pods));
    return WholeUnits(believed, MemoryUnit::kMiB);
  };
  EXPECT_EQ(after(9, 4100, 4000), 0);
  EXPECT_EQ(after(3, 4100, 0), 0) << "a pod has ended, and the driver has not freed its memory yet";
  EXPECT_EQ(after(9, 0, 0), 0);
  EXPECT_EQ(after(4, 6000, 4000), 2048);
  EXPECT_EQ(after(3, 4000, 4000), 2048);
  EXPECT_EQ(after(1, 4000, 4000), 0);
}

}  // namespace
}  // namespace gpuslice::agent

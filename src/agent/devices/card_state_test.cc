#include "agent/devices/card_state.h"

#include <gtest/gtest.h>

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

Fault Lost() { return {.cause = "lost"}; }
Fault Uncontained() { return {.kind = Fault::Kind::kNeedsReset, .cause = "Xid 95"}; }
CardReport AsksReset() { return {.recovery_action = CardReport::Action::kReset}; }

Card Shown(const CardHealth& health) {
  Card card;
  health.WriteTo(card);
  return card;
}

TEST(CardHealth, ACardThatFlapsStaysOutLongerAndIsForgivenInTime) {
  CardHealth health(60s);
  Time now = Time() + 1h;
  const auto seconds_out = [&] {
    EXPECT_TRUE(health.Fail(Lost(), "", now));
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
  EXPECT_TRUE(health.Fail({.cause = "Xid 61"}, "", start));
  EXPECT_FALSE(health.Fail(Lost(), "", start + 50s));
  EXPECT_FALSE(health.Pass(start + 100s));
  EXPECT_EQ(Shown(health).fault, "Xid 61");
  EXPECT_TRUE(health.Pass(start + 110s));
}

TEST(CardHealth, ANeedOfAResetOutlastsTimeAndRestartsButNotARebootOrTheDriversWord) {
  CardHealth health(60s);
  const Time start = Time() + 1h;
  EXPECT_TRUE(health.Fail(Lost(), "boot/1", start));
  EXPECT_TRUE(health.Fail(Uncontained(), "boot/2", start));
  EXPECT_EQ(health.Hear({}), std::nullopt) << "an older driver has no verdict";
  EXPECT_FALSE(health.Pass(start + 1000h));

  CardHealth restarted(60s);
  restarted.TakeOver(Shown(health), "boot", start);
  EXPECT_FALSE(restarted.Pass(start + 1000h));
  restarted.Hear({.recovery_action = CardReport::Action::kNone});
  EXPECT_FALSE(restarted.Pass(start + 59s)) << "the driver may not have made up its mind";
  EXPECT_TRUE(restarted.Pass(start + 60s));

  CardHealth rebooted(60s);
  rebooted.TakeOver(Shown(health), "later", start);
  EXPECT_EQ(Shown(rebooted), Card());
}

TEST(CardHealth, AnOperatorOverrulesOneFaultAndNoLaterOne) {
  CardHealth health(60s);
  health.Fail(Uncontained(), "boot/1", Time());
  EXPECT_FALSE(health.Overrule({"boot/0"}));
  EXPECT_TRUE(health.Overrule({"boot/1"}));
  EXPECT_EQ(health.Hear(AsksReset()), std::nullopt);

  CardHealth restarted(60s);
  restarted.TakeOver(Shown(health), "boot", Time());
  EXPECT_EQ(restarted.Hear(AsksReset()), std::nullopt);
  EXPECT_NE(restarted.Hear({.recovery_action = CardReport::Action::kReboot}), std::nullopt);

  health.Hear({.recovery_action = CardReport::Action::kNone});
  EXPECT_NE(health.Hear(AsksReset()), std::nullopt);
  EXPECT_TRUE(health.Fail(Uncontained(), "boot/2", Time()));
  EXPECT_FALSE(health.Overrule({"boot/1"}));
}

TEST(FaultOfXid, FollowsTheCatalogue) {
  const auto kind = [](std::uint64_t xid, bool has_verdict = true) {
    return FaultOfXid(xid, {}, has_verdict).transform([](const Fault& fault) { return fault.kind; });
  };
  for (const unsigned xid : {8U, 13U, 31U, 43U, 45U, 63U, 69U, 92U, 94U, 109U, 137U, 154U})
    EXPECT_EQ(kind(xid), std::nullopt) << xid;
  for (const unsigned xid : {48U, 64U, 74U, 79U, 95U, 119U, 140U})
    EXPECT_EQ(kind(xid), Fault::Kind::kNeedsReset) << xid;
  for (const unsigned xid : {61U, 144U, 999U}) EXPECT_EQ(kind(xid), Fault::Kind::kPassing) << xid;
  EXPECT_EQ(kind(109, false), Fault::Kind::kPassing);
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

// A running pod keeps its files and its copy of the limiter through an upgrade, so later agents must read
// them.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "limiter/format/control_file.h"
#include "limiter/format/usage_file.h"

namespace gpuslice::share {
namespace {

TEST(StoredLimits, Version1) {
  Limits limits;
  ASSERT_EQ(ParseLimits("version 1\nmode observe\ntotal card\ncontext 671088640\n"
                        "GPU-00000000-0000-0000-0000-000000000001 4294967296\n",
                        limits)
                .what,
            nullptr);
  EXPECT_FALSE(limits.enforces);
  EXPECT_FALSE(limits.reports_share);
  EXPECT_EQ(limits.context_bytes, 640 * kMiB);
  EXPECT_EQ(ShareOf(limits, FindCard(limits, ReadUuid("GPU-00000000-0000-0000-0000-000000000001"))),
            4096 * kMiB);
  EXPECT_NE(ParseLimits("version 2\n", limits).what, nullptr);
}

TEST(StoredControl, Version1) {
  using Layout = ControlLayout;
  EXPECT_THAT((std::array{offsetof(Layout, version), offsetof(Layout, gate), offsetof(Layout, heartbeat),
                          offsetof(Layout, share_bytes), offsetof(Layout, ceiling_bytes),
                          offsetof(Layout, growth_refusals), offsetof(Layout, refused_bytes),
                          offsetof(Layout, granted_bytes), offsetof(Layout, granted_compute),
                          offsetof(Layout, requested_compute), offsetof(Layout, largest_share_bytes),
                          offsetof(Layout, cards), sizeof(Layout::Card), sizeof(Layout)}),
              testing::ElementsAre(0, 8, 12, 16, 24, 32, 40, 48, 56, 64, 72, 80, 32, 2128));
}

TEST(StoredActivity, Version1) {
  using Entry = ActivityLayout::Entry;
  EXPECT_THAT((std::array{offsetof(ActivityLayout, entries), offsetof(Entry, launches),
                          offsetof(Entry, completions), offsetof(Entry, pulse), offsetof(Entry, in_flight),
                          offsetof(Entry, waiting), offsetof(Entry, wanted_bytes), sizeof(Entry)}),
              testing::ElementsAre(64, 0, 8, 16, 24, 32, 40, 64));
}

TEST(StoredLedger, Version1) {
  const std::string path = testing::TempDir() + "ledger-" + std::to_string(getpid());
  std::ofstream(path).close();
  std::filesystem::resize_file(path, 591'424);
  const auto put = [&](std::streamoff offset, std::uint64_t word) {
    std::fstream(path, std::ios::in | std::ios::out | std::ios::binary)
        .seekp(offset)
        .write(reinterpret_cast<const char*>(&word), sizeof word);
  };
  UsageFile owner;  // Only a living process's slot counts.
  ASSERT_EQ(owner.Open(path.c_str()), nullptr);
  ASSERT_EQ(owner.Claim(7), nullptr);
  put(0, 1);       // The version.
  put(40, 300);    // The second card's peak,
  put(48, 2);      // its refusals,
  put(56, 500);    // and the first of them.
  put(1616, 100);  // What the first slot holds of it.
  std::array<Usage, kMostCards> usage{};
  ASSERT_TRUE(ReadUsage(path.c_str(), usage));
  EXPECT_THAT(usage[1], testing::FieldsAre(100, 300, 2, 500, false, false));
  put(0, 2);
  EXPECT_FALSE(ReadUsage(path.c_str(), usage));
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace gpuslice::share

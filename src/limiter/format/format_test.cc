#include <gmock/gmock.h>

#include <map>
#include <random>

#include "limiter/format/limits.h"
#include "limiter/format/limits_writer.h"
#include "limiter/freestanding/table.h"

namespace gpuslice::share {
namespace {

TEST(ReadUuid, TakesTheDigitsInOrderInEitherCase) {
  EXPECT_THAT(ReadUuid("GPU-0123abcd-EF45-6789-0a1b-2c3d4e5f6071"),
              testing::ElementsAre(0x01, 0x23, 0xab, 0xcd, 0xef, 0x45, 0x67, 0x89, 0x0a, 0x1b, 0x2c, 0x3d,
                                   0x4e, 0x5f, 0x60, 0x71));
}

TEST(LimitsFile, ReadsBackWhatWasWritten) {
  const std::vector<NamedShare> shares = {{.card = "GPU-0123abcd", .bytes = 5 * kMiB}, {.card = "sim-77"}};
  const std::string text = WriteLimits(
      {.enforces = false, .reports_share = false, .charges_managed = false, .context_bytes = 0}, shares);
  Limits read;
  CardNames names;
  ASSERT_EQ(ParseLimits(text, read, &names).what, nullptr) << text;
  EXPECT_THAT(read, testing::FieldsAre(false, false, false, 0, 2, testing::_));
  EXPECT_EQ(ShareOf(read, FindCard(read, ReadUuid("GPU-0123abcd"))), 5 * kMiB);
  EXPECT_EQ(ShareOf(read, 1), 1) << "a share of 0 could not be read";
  EXPECT_THAT(std::span(names).first(2), testing::ElementsAre("GPU-0123abcd", "GPU-sim-77"));
}

TEST(Table, AgreesWithAMap) {
  static Table<std::uint64_t> table;  // It never frees its memory.
  std::map<std::uint64_t, std::uint64_t> model;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (std::uint64_t step = 0; step < 50'000; ++step) {
    const std::uint64_t key = (1 + (random() % 500)) << 21;
    std::uint64_t taken = 0;
    if (random() % 2 == 0) {
      table.Put(key) = model[key] = step;
    } else if (table.Take(key, taken)) {
      ASSERT_EQ(taken, model.at(key));
      model.erase(key);
    }
    ASSERT_EQ(table.Find(key) != nullptr, model.contains(key));
    if (step % 1000 != 999) continue;
    table.EraseIf([](std::uint64_t, std::uint64_t value) { return value % 3 == 0; });
    std::erase_if(model, [](const auto& entry) { return entry.second % 3 == 0; });
    std::map<std::uint64_t, std::uint64_t> left;
    table.ForEach([&](std::uint64_t kept, std::uint64_t value) { left[kept] = value; });
    ASSERT_EQ(left, model);
  }
}

}  // namespace
}  // namespace gpuslice::share

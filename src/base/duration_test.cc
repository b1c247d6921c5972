#include "base/duration.h"

#include <gmock/gmock.h>

namespace gpuslice {
namespace {

TEST(ParseTypedDuration, ReadsTimesAsPeopleTypeThem) {
  const std::vector<std::pair<const char*, std::optional<std::int64_t>>> cases = {
      {"0", 0},      {"1h30m", 5400}, {"90 Min", 5400}, {"1.5d", 129600}, {"1 day 12 hours", 129600},
      {"12h1d", {}}, {"30m 1d", {}},  {"d", {}},        {"90", {}},       {"-1s", {}},
      {"500ms", {}}, {"3651d", {}}};
  for (const auto& [text, seconds] : cases) EXPECT_EQ(ParseTypedDuration(text), seconds) << text;
}

TEST(ParseTimeout, AlsoReadsTheShortestAndTheLongestTimes) {
  EXPECT_EQ(ParseTimeout("500ms"), Duration(500));
  EXPECT_EQ(ParseTimeout("1us"), Duration(1)) << "0 has a meaning of its own";
  EXPECT_EQ(ParseTimeout("inf"), std::chrono::days(3650));
}

}  // namespace
}  // namespace gpuslice

#include "api/idle_timeout.h"

#include <gtest/gtest.h>

namespace gpuslice {
namespace {

TEST(IdleTimeout, IsReadAsPeopleTypeIt) {
  for (const char* text : {"1h30m", "90m", " 90 Min ", "1.5H", "5400s", "1 hour 30 minutes"})
    EXPECT_EQ(ParseIdleTimeout(text), 5400) << text;
  for (const char* text : {"1d12h", "1.5d", "1 day 12 hours"})
    EXPECT_EQ(ParseIdleTimeout(text), 129'600) << text;
  for (const char* text : {"0", "0s", "Never", "off"}) EXPECT_EQ(ParseIdleTimeout(text), 0) << text;
}

TEST(IdleTimeout, IsNotGuessed) {
  for (const char* text : {"", "2", "-2h", "1,5h", "1 30m", "d", "500ms", "inf", "99999d", "1d-1h", "soon"})
    EXPECT_EQ(ParseIdleTimeout(text), std::nullopt) << text;
}

}  // namespace
}  // namespace gpuslice

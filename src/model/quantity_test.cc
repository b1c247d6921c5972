#include "model/quantity.h"

#include <gtest/gtest.h>

#include <limits>
#include <map>

namespace gpuslice {
namespace {

TEST(Quantity, ReadsWhatKubernetesWrites) {
  constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
  const std::map<std::string_view, std::int64_t> quantities = {{"0", 0},
                                                               {"+4", 4},
                                                               {"3k", 3000},
                                                               {"4Gi", 4294967296},
                                                               {"1.5Gi", 1610612736},
                                                               {".5Ki", 512},
                                                               {"5.", 5},
                                                               {"1e3", 1000},
                                                               {"1E+3", 1000},
                                                               {"1E", 1'000'000'000'000'000'000},
                                                               {"4000m", 4},
                                                               {"4001m", 5},
                                                               {"1n", 1},
                                                               {"1e-999", 1},
                                                               {"0e999", 0},
                                                               {"0.1Ei", 115292150460684698},
                                                               {"8Ei", kLargest},
                                                               {"1e19", kLargest},
                                                               {"9223372036854775807.1", kLargest}};
  for (const auto& [text, value] : quantities) EXPECT_EQ(ParseQuantity(text), value) << text;
}

TEST(Quantity, RefusesWhatKubernetesRefusesAndNegatives) {
  for (const char* text :
       {"", ".", "Gi", "4GB", "4gi", "4K", "4 ", " 4", "1e", "1e1.5", "1.2.3", "-1", "0x10"}) {
    EXPECT_EQ(ParseQuantity(text), std::nullopt) << text;
  }
}

TEST(Size, TakesUnitsAsPeopleTypeThemButNoBareNumber) {
  for (const char* text : {"2Gi", "2GiB", "2 gib", "2048Mi", "2048 MIB"}) {
    EXPECT_EQ(ParseSize(text), GiB(2)) << text;
  }
  EXPECT_EQ(ParseSize("2G"), Bytes(2'000'000'000));
  EXPECT_EQ(ParseSize("0"), Bytes());
  for (const char* text : {"", "512", "512m", "2GB", "Gi", "-1Gi", "2 "}) {
    EXPECT_EQ(ParseSize(text), std::nullopt) << text;
  }
}

TEST(Bytes, NeverWraps) {
  EXPECT_EQ(GiB(std::int64_t{16} << 30).count(), Bytes::kMost);
  EXPECT_EQ((Bytes(Bytes::kMost) + Bytes(Bytes::kMost)).count(), Bytes::kMost);
  EXPECT_EQ(GiB(1) - GiB(2), Bytes());
  EXPECT_EQ(ToString(GiB(4)), "4 GiB");
  EXPECT_EQ(ToString(GiB(4) - Bytes(1)), "4095 MiB");
}

}  // namespace
}  // namespace gpuslice

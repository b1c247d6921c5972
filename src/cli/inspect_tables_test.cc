#include "cli/inspect_tables.h"

#include <gtest/gtest.h>

namespace gpuslice::cli {
namespace {

InspectedNode Sample() {
  return {.name = "n1",
          .address = "10.0.0.7",
          .cards = {{.minor = 0, .used = 6, .total = 15}, {.minor = 1, .total = 15}},
          .pods = {{.ns = "default", .name = "web-0", .used = {6, 0}}},
          .used = 6,
          .total = 30};
}

TEST(Tables, TheSummaryIsGpusharesToTheCharacter) {
  EXPECT_EQ(SummaryTable({Sample()}),
            "NAME  IPADDRESS  GPU0(Allocated/Total)  GPU1(Allocated/Total)  GPU Memory(GiB)\n"
            "n1    10.0.0.7   6/15                   0/15                   6/30\n"
            "-----------------------------------------------\n"
            "Allocated/Total GPU Memory In Cluster:\n"
            "6/30 (20%)  \n");
}

TEST(Tables, TheDetailsAreGpusharesToTheCharacter) {
  EXPECT_EQ(DetailTables({Sample()}),
            "\n"
            "NAME:       n1\n"
            "IPADDRESS:  10.0.0.7\n"
            "\n"
            "NAME         NAMESPACE  GPU0(Allocated)  GPU1(Allocated)  \n"
            "web-0        default    6                0                \n"
            "Allocated :  6 (20%)    \n"
            "Total :      30         \n"
            "-----------------------------\n"
            "\n"
            "\n"
            "Allocated/Total GPU Memory In Cluster:  6/30 (20%)  \n");
}

TEST(Tables, MissingCardsPendingAmountsAndOddAddresses) {
  const InspectedNode odd{
      .name = "n2", .address = "\x1b[2J", .cards = {{.total = 8}}, .pending = 3, .used = 3, .total = 8};
  EXPECT_EQ(
      SummaryTable({odd, Sample()}),
      "NAME  IPADDRESS  GPU0(Allocated/Total)  GPU1(Allocated/Total)  PENDING(Allocated)  GPU Memory(GiB)\n"
      "n2     [2J       0/8                    0/0                    3                   3/8\n"
      "n1    10.0.0.7   6/15                   0/15                                       6/30\n"
      "------------------------------------------\n"
      "Allocated/Total GPU Memory In Cluster:\n"
      "9/38 (23%)  \n");
}

TEST(Tables, AnEmptyClusterDividesByNothing) { EXPECT_TRUE(SummaryTable({}).ends_with("0/0 (0%)  \n")); }

}  // namespace
}  // namespace gpuslice::cli

#include "agent/compute/gpu_time.h"

#include <gmock/gmock.h>

namespace gpuslice::agent {
namespace {

using testing::Pair;

class CardTime : public testing::Test {
 protected:
  // Each container's seconds, and whether it may have run.
  std::vector<std::pair<double, bool>> Divide(std::optional<double> ratio, double uncontended = 1) {
    DivideCardTime(std::array{&first, &second}, ratio, uncontended);
    std::vector<std::pair<double, bool>> result;
    for (CardUser* user : {&first, &second}) {
      result.emplace_back(user->busy, user->may_have_run);
      *user = {.is_counted = user->is_counted, .may_have_work = user->may_have_work};
    }
    return result;
  }

  CardUser first{.is_counted = true};
  CardUser second{.is_counted = true};
};

TEST_F(CardTime, GoesToTheContainerThatLaunchedUntilTheCardFallsIdle) {
  first.has_launched = true;
  EXPECT_THAT(Divide(0.5), testing::ElementsAre(Pair(0.5, true), Pair(0, false)));
  EXPECT_THAT(Divide(1), testing::ElementsAre(Pair(1, true), Pair(0, false))) << "one long kernel";
  EXPECT_THAT(Divide(0), testing::Each(Pair(0, false)));
  EXPECT_THAT(Divide(1), testing::Each(Pair(0, false))) << "a process outside any pod";
}

TEST_F(CardTime, WhatWasMeasuredUnderContentionStays) {
  first = {.is_counted = true, .has_launched = true, .is_followed = true, .busy = 0.375};
  second = {.is_counted = true, .is_followed = true, .busy = 0.125};
  EXPECT_THAT(Divide(1, 0.5), testing::ElementsAre(Pair(0.875, true), Pair(0.125, true)));
}

TEST_F(CardTime, AContainerWithNoLimiterIsIdleOnlyWhileItsCardIs) {
  second.is_counted = false;
  EXPECT_THAT(Divide(0.25), testing::ElementsAre(Pair(0, false), Pair(0.25, true)));
  EXPECT_THAT(Divide(std::nullopt), testing::ElementsAre(Pair(0, false), Pair(0, true)));
  EXPECT_THAT(Divide(0), testing::Each(Pair(0, false)));
}

}  // namespace
}  // namespace gpuslice::agent

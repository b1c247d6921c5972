#include "agent/publish/volcano_peer.h"

#include <gmock/gmock.h>

namespace gpuslice::agent {
namespace {

TEST(VolcanosHandshake, IsAnsweredTwiceAMinuteAndOnlyWhenAsked) {
  using std::chrono::seconds;
  constexpr std::string_view kQuestion = "Requesting_2026.01.02 03:04:05";
  EXPECT_FALSE(IsHandshakeDue(kQuestion, seconds(29)));
  EXPECT_TRUE(IsHandshakeDue(kQuestion, seconds(30)));
  EXPECT_FALSE(IsHandshakeDue("Reported 2026-01-02T03:04:05Z", Clock::duration::max()));
  EXPECT_TRUE(IsHandshakeDue("Deleted_2026.01.02 03:05:05", seconds(5))) << "Volcano has dropped the node";
  EXPECT_TRUE(IsHandshakeDue("", seconds(5)));
}

}  // namespace
}  // namespace gpuslice::agent

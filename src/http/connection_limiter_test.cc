#include "http/connection_limiter.h"

#include <gmock/gmock.h>

#include <map>

namespace gpuslice::http {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class ConnectionLimiterTest : public testing::Test {
 protected:
  ConnectionLimiter::Slot& Connect(const std::string& name) {
    return seats.try_emplace(name, limiter, [this, name] { evicted.push_back(name); }).first->second;
  }

  ConnectionLimiter limiter{3, 100};
  std::vector<std::string> evicted;
  std::map<std::string, ConnectionLimiter::Slot> seats;
};

TEST_F(ConnectionLimiterTest, WhoeverHasKeptUsWaitingLongestMakesRoom) {
  Connect("binding").WaitForServer();
  ConnectionLimiter::Slot& busy = Connect("busy");
  Connect("idle");
  busy.WaitForClient();
  Connect("new");
  EXPECT_THAT(evicted, ElementsAre("idle"));
  seats.erase("idle");
  seats.erase("busy");
  Connect("later");
  EXPECT_THAT(evicted, ElementsAre("idle"));
}

TEST_F(ConnectionLimiterTest, ANewcomerIsRefusedWhileAllAreBeingServed) {
  for (const char* name : {"a", "b", "c"}) Connect(name).WaitForServer();
  Connect("new").WaitForServer();
  Connect("next");
  EXPECT_THAT(evicted, ElementsAre("new", "next"));
}

TEST_F(ConnectionLimiterTest, OldBytesGiveWayToNew) {
  Connect("idle");
  ConnectionLimiter::Slot& slow = Connect("slow");
  slow.Hold(150);
  EXPECT_THAT(evicted, IsEmpty());
  ConnectionLimiter::Slot& prompt = Connect("prompt");
  prompt.Hold(10);
  slow.Hold(200);
  prompt.Hold(100);
  EXPECT_THAT(evicted, ElementsAre("slow"));
}

}  // namespace
}  // namespace gpuslice::http

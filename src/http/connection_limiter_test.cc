#include "http/connection_limiter.h"

#include <gmock/gmock.h>

#include <map>

namespace gpuslice::http {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class SeatingTest : public testing::Test {
 protected:
  Seating::Seat& Connect(const std::string& name) {
    return seats.try_emplace(name, seating, [this, name] { evicted.push_back(name); }).first->second;
  }

  Seating seating{3, 100};
  std::vector<std::string> evicted;
  std::map<std::string, Seating::Seat> seats;
};

TEST_F(SeatingTest, WhoeverHasKeptUsWaitingLongestMakesRoom) {
  Connect("binding").WaitForServer();
  Seating::Seat& busy = Connect("busy");
  Connect("idle");
  busy.WaitForClient();
  Connect("new");
  EXPECT_THAT(evicted, ElementsAre("idle"));
  seats.erase("idle");
  seats.erase("busy");
  Connect("later");
  EXPECT_THAT(evicted, ElementsAre("idle"));
}

TEST_F(SeatingTest, ANewcomerIsRefusedWhileAllAreBeingServed) {
  for (const char* name : {"a", "b", "c"}) Connect(name).WaitForServer();
  Connect("new").WaitForServer();
  Connect("next");
  EXPECT_THAT(evicted, ElementsAre("new", "next"));
}

TEST_F(SeatingTest, OldBytesGiveWayToNew) {
  Connect("idle");
  Seating::Seat& slow = Connect("slow");
  slow.Hold(150);
  EXPECT_THAT(evicted, IsEmpty());
  Seating::Seat& prompt = Connect("prompt");
  prompt.Hold(10);
  slow.Hold(200);
  prompt.Hold(100);
  EXPECT_THAT(evicted, ElementsAre("slow"));
}

}  // namespace
}  // namespace gpuslice::http

#include <gmock/gmock.h>

#include "model/builders.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {
namespace {

// Two pods of 4 GiB run on a card of 16.
class ResizeBookingTest : public testing::Test {
 protected:
  void SetUp() override {
    AgentSays({});
    for (const char* name : {"a", "b"}) Show(name, 0);
  }

  void AgentSays(std::map<std::string, Resize> resizes) {
    Node node = builders::NodeOf("n", {16});
    node.resizes = std::move(resizes);
    cache.WithLedger([&](Ledger& ledger) { ledger.ReplaceNodes({node}); });
  }

  void Show(const std::string& name, std::int64_t booked_ask) {
    Pod pod = PlacedOn(builders::PodOf(name, 4), "n", builders::OnCard(0));
    pod.booked_resize = booked_ask;
    cache.WithLedger([&](Ledger& ledger) { ledger.PutPod(pod, 0); });
  }

  static Shares Of(int gibibytes, int compute = 0) {
    return {{builders::PodOf("", 1).request.containers.front().name,
             {.memory = GiB(gibibytes), .compute = compute}}};
  }

  std::vector<std::string> Refusals() {
    std::vector<std::string> causes;
    for (const auto& answer : cache.BookResizes({})) causes.push_back(answer.booking.refusal.cause);
    return causes;
  }

  Bytes Booked() {
    Bytes booked;
    cache.WithLedger([&](Ledger& ledger) { booked = ledger.FindNodeInfo("n")->occupancy.booked[0].memory; });
    return booked;
  }

  SchedulerCache cache{PolicyNamed("pack")};
};

TEST_F(ResizeBookingTest, OfTwoAsksForTheSameRoomOneIsBookedAndTheOtherOnceItFits) {
  AgentSays({{"a", {.asked = Of(10), .ask_id = 1}}, {"b", {.asked = Of(10), .ask_id = 2}}});
  EXPECT_EQ(Booked(), GiB(8)) << "an ask alone books nothing";
  EXPECT_THAT(Refusals(),
              testing::ElementsAre("", "it needs 6 GiB more of card 0, which has 2 GiB unbooked"));
  Show("a", 0);
  EXPECT_EQ(Booked(), GiB(14)) << "the pod does not show its booking yet";
  AgentSays({{"a", {.granted = Of(2)}}, {"b", {.asked = Of(10), .ask_id = 2}}});
  EXPECT_THAT(Refusals(), testing::ElementsAre(""));
  EXPECT_EQ(Booked(), GiB(12));
}

TEST_F(ResizeBookingTest, ABookingCountsOnlyForTheAskThatIsOpen) {
  AgentSays({{"a", {.asked = Of(10), .ask_id = 7}}});
  Show("a", 6);
  EXPECT_EQ(Booked(), GiB(8));
  Show("a", 7);
  EXPECT_EQ(Booked(), GiB(14)) << "as for a scheduler that has restarted";
  AgentSays({});
  EXPECT_EQ(Booked(), GiB(8));
}

TEST_F(ResizeBookingTest, ComputeMustFitToo) {
  AgentSays({{"a", {.granted = Of(4, 70)}}, {"b", {.asked = Of(4, 40), .ask_id = 1}}});
  EXPECT_THAT(Refusals(),
              testing::ElementsAre("it needs 40% more of card 0, which has 30% of its compute unbooked"));
}

}  // namespace
}  // namespace gpuslice::scheduler

#include "agent/grants/node_state.h"

#include <gmock/gmock.h>

#include "model/builders.h"

namespace gpuslice::agent {
namespace {

Json PodInPhase(const char* phase) {
  return JsonObject{{"metadata", {{"uid", "u"}, {"name", "p"}, {"resourceVersion", "1"}}},
                    {"status", JsonObject{{"phase", phase}}}};
}

// It has been served, and then a list at revision 9 lacks it.
class EndedByAList : public testing::Test {
 protected:
  void SetUp() override {
    watch.put(PodInPhase("Pending"), 1);
    state.ChangeGrants([](Grants& grants) { grants["u"] = {}; });
    ASSERT_EQ(state.Take().pods.size(), 1);
    state.WithList({}, 9, Clock::now());
  }

  NodeState state{builders::NodeOf("n", {16})};
  kube::Subscriber watch = state.Subscriber();
};

TEST_F(EndedByAList, APodGoesWithItsGrant) {
  EXPECT_TRUE(state.Take().grants.empty());
  EXPECT_TRUE(state.Take().pods.empty());
}

TEST_F(EndedByAList, ALateEventOrAnOlderListDoesNotBringItBack) {
  watch.put(PodInPhase("Pending"), 2);
  EXPECT_TRUE(state.Take().pods.empty());
  watch.list_started();
  watch.listed(PodInPhase("Pending"));
  watch.list_ended(3);
  EXPECT_TRUE(state.Take().pods.empty());
}

TEST_F(EndedByAList, ItsFailureIsStillSeen) {
  watch.put(PodInPhase("Failed"), 2);
  EXPECT_EQ(state.Take().pods.at("u").pod.phase, Phase::kFinished);
}

}  // namespace
}  // namespace gpuslice::agent

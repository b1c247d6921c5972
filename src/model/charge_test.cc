#include "model/charge.h"

#include <gmock/gmock.h>

#include "model/builders.h"

namespace gpuslice::builders {
namespace {

using testing::ElementsAre;

TEST(Charge, IsThePeakOnEachCard) {
  Pod pod;
  pod.request.containers = {Asking("early", 5, Role::kInit), Asking("side", 2, Role::kSidecar),
                            Asking("late", 4, Role::kInit), Asking("a", 1, Role::kApp, 2), Asking("b", 7)};
  pod.record = {
      .cards = {{"early", {"0"}}, {"side", {"0"}}, {"late", {"0"}}, {"a", {"0", "1"}}, {"b", {"1"}}}};
  EXPECT_THAT(Gibibytes(ChargeOf(pod, NodeOf("n", {16, 16, 16}))), ElementsAre(2 + 4, 1 + 7, 0));
}

TEST(Charge, OfAPodThatCannotBeLocatedIsOnEveryCard) {
  Pod pod;
  pod.request.containers = {Asking("main", 3, Role::kApp, 2)};
  for (const std::vector<std::string>& cards :
       {std::vector<std::string>{}, {"0"}, {"0", "gone"}, {"0", "0"}, {"0", "minor:0"}}) {
    pod.record = {.cards = {{"main", cards}}};
    EXPECT_THAT(Gibibytes(ChargeOf(pod, NodeOf("n", {8, 8, 8}))), ElementsAre(3, 3, 3))
        << testing::PrintToString(cards);
  }
}

TEST(Charge, BelievesOurRecordExceptOnAnotherSystemsNode) {
  Node node = NodeOf("n", {8, 8});
  Pod pod = PlacedOn(PodOf("p", 3), "n", OnCard(0));
  pod.legacy = {.cards = {{"main", {MinorId(1)}}}};
  EXPECT_THAT(Gibibytes(ChargeOf(pod, node)), ElementsAre(3, 0));
  node.has_agent = false;
  EXPECT_THAT(Gibibytes(ChargeOf(pod, node)), ElementsAre(0, 3));
}

TEST(Charge, KeepsTheUnitOfItsBooking) {
  Node node = NodeOf("n", {8});
  node.units.gpushare = MemoryUnit::kMiB;
  Pod pod = PlacedOn(PodOf("p", 0), "n", OnCard(0));
  pod.request.containers[0].memory = {.kind = Amount::Kind::kGpushareUnits, .value = 3};
  EXPECT_EQ(ChargeOf(pod, node)[0].memory, GiB(3));
}

}  // namespace
}  // namespace gpuslice::builders

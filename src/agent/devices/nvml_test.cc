#include "agent/devices/nvml.h"

#include <gmock/gmock.h>

#include <ranges>

#include "simgpu/spec.h"

namespace gpuslice::agent {
namespace {

using testing::HasSubstr;

Result<Discovery> Discover(const char* cards, DiscoveryOptions options = {}) {
  setenv(simgpu::kCardsVariable, cards, 1);  // NOLINT(concurrency-mt-unsafe): the test has one thread.
  options.library = SIMULATED_NVML;
  options.helper = AGENT_PROGRAM;
  return DiscoverCards(options);
}

TEST(Discovery, EachCardHasItsOwnSizeLessTheReserves) {
  const Discovery found = Discover("T4:15Gi:minor=4, L4:24GiB", {.reserve = GiB(1)}).value();
  EXPECT_THAT(found.cards, testing::ElementsAre(Card{.id = "GPU-00000000-0000-0000-0000-000000000000",
                                                     .minor = 4,
                                                     .model = "T4",
                                                     .size = GiB(14),
                                                     .context = MiB(192)},
                                                Card{.id = "GPU-00000000-0000-0000-0000-000000000001",
                                                     .index = 1,
                                                     .minor = 1,
                                                     .model = "L4",
                                                     .size = GiB(23),
                                                     .context = MiB(286)}));
}

TEST(Discovery, ACardThatCannotBeOfferedStopsNoOther) {
  const Discovery found =
      Discover("A:8Gi:lost,B:8Gi:mig,C:8Gi:unified,D:1Gi,E:8Gi,F:8Gi:exclusive,G:8Gi:no-fabric",
               {.reserve = GiB(1)})
          .value();
  EXPECT_THAT(found.cards, testing::ElementsAre(testing::Field(&Card::model, "E")));
  EXPECT_THAT(
      std::vector(std::from_range, std::views::transform(found.left_out, DescribeLeftOut)),
      testing::ElementsAre(HasSubstr("GPU is lost"), HasSubstr("MIG mode"),
                           HasSubstr("--unified-memory-size"), HasSubstr("hold back less"),
                           HasSubstr("nvidia-smi -i 5 -c DEFAULT"), HasSubstr("nvidia-fabricmanager")));
  EXPECT_EQ(Discover("C:8Gi:unified", {.unified_size = GiB(96)}).value().cards.at(0).size, GiB(96));
}

TEST(Discovery, FailsWithTheFixWhenThereIsNothingToOffer) {
  EXPECT_THAT(ErrorText(Discover("")),
              HasSubstr("NVML cannot start (Driver Not Loaded); load the NVIDIA driver"));
  EXPECT_THAT(ErrorText(Discover("A:8Gi:mig")), HasSubstr("card 0 is left out"));
  EXPECT_THAT(ErrorText(DiscoverCards({.library = "libm.so.6", .helper = AGENT_PROGRAM})),
              HasSubstr("NVML cannot start (NVML error 13)"));
}

TEST(Discovery, CanOfferTheDriversReserveAsGpushareDoes) {
  EXPECT_EQ(Discover("T4:15Gi", {.counts_total = true}).value().cards.at(0).size, GiB(15) + MiB(615));
}

}  // namespace
}  // namespace gpuslice::agent

#include "api/dra/claim.h"

#include <gmock/gmock.h>

#include "api/dra/resource_slice.h"
#include "api/dra/selectors.h"
#include "model/builders.h"

namespace gpuslice::dra {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Claim ClaimWith(const std::string& devices) {
  return ReadClaim(ParseJson(R"({"spec": {"devices": )" + devices + "}}").value());
}

Claim ClaimAsking(const std::string& members, const std::string& more = "") {
  return ClaimWith(R"({"requests": [{"name": "r", "exactly": {"deviceClassName": "gpuslice.io")" + members +
                   "}}]" + more + "}");
}

TEST(ClaimSelector, ComparisonsOfAModelOrUuidAreRead) {
  const Card t4{.id = "GPU-1", .minor = 1, .model = "Tesla T4"};
  const auto allows = [&](const std::string& rest) {
    return ReadSelector("device.attributes['gpuslice.io']." + rest).transform([&](const Selector& it) {
      return Allow({it}, t4);
    });
  };
  EXPECT_EQ(allows(R"(model == "Tesla T4")"), true);
  EXPECT_EQ(allows(R"(model=='tesla t4')"), false);
  EXPECT_EQ(allows("model != 'Tesla T4'\n"), false);
  EXPECT_EQ(allows("uuid in ['GPU-2', \"GPU-1\"]"), true);
  for (const char* other : {"model == 'L4' || true", "model.contains('T4')", "modelName == 'a'",
                            "model in []", R"(model == "a\x54")", "model == 'T4"})
    EXPECT_EQ(allows(other), std::nullopt) << other;
}

TEST(ReadClaim, NoAmountMeansAWholeCardAndNoCompute) {
  const ClaimAlternative asked = ClaimAsking(R"(, "count": 2)").requests.at(0).at(0);
  EXPECT_EQ(asked, (ClaimAlternative{.name = "r", .cards = 2}));
  EXPECT_EQ(Resolve(asked.memory, GiB(24), {}), GiB(24));
}

TEST(ReadClaim, WhatGpusliceCannotCheckKeepsAClaimOnItsModelOrItsCards) {
  const auto freedom = [](const Claim& claim) {
    return std::pair(claim.is_movable, claim.requests.at(0).at(0).is_opaque);
  };
  const auto selecting = [](const std::string& cel) {
    return ClaimAsking(R"(, "selectors": [{"cel": {"expression": ")" + cel + R"("}}])");
  };
  const auto constrained = [](const std::string& rule) {
    return ClaimAsking("", R"(, "constraints": [)" + rule + "]");
  };
  EXPECT_EQ(freedom(selecting("device.attributes['gpuslice.io'].model.size() > 1")), std::pair(true, true));
  EXPECT_EQ(freedom(selecting("device.attributes['gpuslice.io'].uuid.endsWith('1')")),
            std::pair(false, true));
  EXPECT_EQ(freedom(constrained(R"({"distinctAttribute": "gpuslice.io/uuid"})")), std::pair(true, false));
  EXPECT_EQ(freedom(constrained(R"({"matchAttribute": "gpuslice.io/model"})")), std::pair(true, true));
  EXPECT_EQ(freedom(constrained(R"({"matchAttribute": "gpuslice.io/uuid"})")), std::pair(false, true));
}

TEST(ReadClaim, WhatIsNotSupportedIsAFlaw) {
  EXPECT_THAT(ClaimAsking(R"(, "adminAccess": true)").flaw.Text(),
              HasSubstr("request r of its claim asks for adminAccess"));
  EXPECT_THAT(ClaimAsking(R"(, "capacity": {"requests": {"compute": "101"}})").flaw.Text(),
              HasSubstr("over 100"));
  EXPECT_THAT(ClaimAsking("", R"(, "config": [{"opaque": {"driver": "gpuslice.io"}}])").flaw.Text(),
              HasSubstr("takes none"));
  EXPECT_THAT(
      ClaimWith(
          R"({"requests": [{"name": "r", "firstAvailable": [{"name": "a", "deviceClassName": "gpuslice.io"},
                                                                          {"name": "b", "deviceClassName": "gpu.nvidia.com"}]}]})")
          .flaw.Text(),
      HasSubstr("lists other DeviceClasses"));
}

TEST(ReadClaim, AnAllocationOnOurCardsCountsWhateverItsClass) {
  const Json object = ParseJson(R"({"metadata": {"uid": "5bd2b2f4-0f7e-4b1a-8c0e-3f4d7c1a9e77"},
    "spec": {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "small"}}]}},
    "status": {"allocation": {"devices": {"results": [{"request": "r", "driver": "gpuslice.io", "pool": "n",
      "device": "gpu-ab", "consumedCapacity": {"memory": "2Gi", "compute": "10"}}]}}}})")
                          .value();
  const Claim claim = ReadClaim(object);
  EXPECT_THAT(
      claim.allocation,
      ElementsAre(ClaimedCard{.request = "r", .card = "GPU-ab", .share = {.memory = GiB(2), .compute = 10}}));
  EXPECT_EQ(claim.requests.size(), 1);
  EXPECT_FALSE(claim.is_movable);

  const std::vector<ClaimedCard> other = {
      {.request = "r", .card = "GPU-cd", .share = {.memory = GiB(1) + Bytes(1)}}};
  const Claim moved = ReadClaim(WithAllocation(object, other, "7"));
  EXPECT_EQ(std::tie(moved.node, moved.allocation, moved.revision), std::tuple("n", other, 7U));
}

TEST(ResourceSlice, AServerWithoutTheFeatureGateIsNoticed) {
  Json slice = JsonObject{{"spec", SliceSpecOf(builders::NodeOf("n", {16}), /*with_placeholders=*/true)}};
  EXPECT_TRUE(AllowsSharing(slice));
  slice.at_pointer("/spec/devices/32").as_object().erase("allowMultipleAllocations");
  EXPECT_FALSE(AllowsSharing(slice));
}

}  // namespace
}  // namespace gpuslice::dra

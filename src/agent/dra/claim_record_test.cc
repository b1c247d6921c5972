#include "agent/dra/claim_record.h"

#include <gmock/gmock.h>

namespace gpuslice::agent {
namespace {

TEST(ClaimRecord, Version1IsReadAndWrittenAsDocumented) {
  const std::string text =
      R"({"version":1,"namespace":"team","name":"c","uid":"u","divided":true,)"
      R"("cards":[{"request":"share/small","uuid":"GPU-1","bytes":1073741825,"compute":25}]})";
  const ClaimGrant grant = ReadClaimRecord(text).value_or(ClaimGrant());
  EXPECT_EQ(std::tie(grant.claim.ns, grant.claim.name, grant.claim.uid, grant.is_divided),
            std::tuple("team", "c", "u", true));
  EXPECT_THAT(
      grant.allocation,
      testing::ElementsAre(ClaimedCard{
          .request = "share/small", .card = "GPU-1", .share = {.memory = GiB(1) + Bytes(1), .compute = 25}}));
  EXPECT_EQ(WriteClaimRecord(grant), text);
  EXPECT_FALSE(ReadClaimRecord(R"({"version":2})"));
}

}  // namespace
}  // namespace gpuslice::agent

#include "agent/dra/claim_record.h"

namespace gpuslice::agent {
namespace {

constexpr std::int64_t kClaimRecordVersion = 1;

}  // namespace

std::string WriteClaimRecord(const ClaimGrant& grant) {
  JsonArray cards;
  for (const auto& [request, card, share] : grant.allocation) {
    cards.push_back(JsonObject{
        {"request", request}, {"uuid", card}, {"bytes", share.memory.count()}, {"compute", share.compute}});
  }
  return ToText(JsonObject{{"version", kClaimRecordVersion},
                           {"namespace", grant.claim.ns},
                           {"name", grant.claim.name},
                           {"uid", grant.claim.uid},
                           {"divided", grant.is_divided},
                           {"cards", cards}});
}

std::optional<ClaimGrant> ReadClaimRecord(std::string_view text) {
  const Json record = ParseJson(text).value_or(nullptr);
  if (IntegerOf(At(record, "version")) != kClaimRecordVersion) return std::nullopt;
  ClaimGrant grant{.claim = {.ns = TextAt(record, "namespace"),
                             .name = TextAt(record, "name"),
                             .uid = TextAt(record, "uid")},
                   .is_divided = At(record, "divided") == true};
  for (const Json& card : ItemsOf(At(record, "cards"))) {
    grant.allocation.push_back(
        {.request = TextAt(card, "request"),
         .card = TextAt(card, "uuid"),
         .share = {.memory = Bytes(IntegerOf(At(card, "bytes")).value_or(0)),
                   .compute = std::clamp<std::int64_t>(IntegerOf(At(card, "compute")).value_or(0), 0, 100)}});
  }
  return grant;
}

}  // namespace gpuslice::agent

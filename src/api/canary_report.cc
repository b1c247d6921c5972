#include "api/canary_report.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/json.h"
#include "base/text.h"

namespace gpuslice {
namespace {

constexpr auto kLimitOutcomes = std::to_array<std::string_view>(
    {"untried", "not-given", "observed", "not-loaded", "cuda-failed", "allowed", "refused"});

}  // namespace

std::string WriteCanaryReport(const CanaryReport& report) {
  // The kubelet keeps 4 KiB of a termination message.
  return ToText(JsonObject{{"nvmlError", Shorten(report.nvml_error, 300)},
                           {"uuids", JsonArray(report.uuids.begin(), report.uuids.end())},
                           {"minors", JsonArray(report.minors.begin(), report.minors.end())},
                           {"limit", kLimitOutcomes[std::to_underlying(report.limit)]},
                           {"limitError", Shorten(report.limit_error, 300)}});
}

std::optional<CanaryReport> ReadCanaryReport(std::string_view text) {
  const Json written = ParseJson(text).value_or(nullptr);
  const auto* limit = std::ranges::find(kLimitOutcomes, TextOf(At(written, "limit")));
  if (limit == kLimitOutcomes.end()) return std::nullopt;
  CanaryReport report{.nvml_error = TextAt(written, "nvmlError"),
                      .limit = static_cast<CanaryReport::Limit>(limit - kLimitOutcomes.begin()),
                      .limit_error = TextAt(written, "limitError")};
  for (const Json& uuid : ItemsOf(At(written, "uuids"))) report.uuids.emplace_back(TextOf(uuid));
  for (const Json& minor : ItemsOf(At(written, "minors")))
    report.minors.push_back(IntegerOf(minor).value_or(-1));
  return report;
}

}  // namespace gpuslice

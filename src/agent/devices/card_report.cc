#include "agent/devices/card_report.h"

#include <utility>

namespace gpuslice::agent {

Json WriteCardReport(const CardReport& report) {
  JsonObject json = {{"index", report.index},
                     {"failure", report.failure},
                     {"uuid", report.uuid},
                     {"model", report.model},
                     {"minor", report.minor},
                     {"threads", report.threads},
                     {"mode", std::to_underlying(report.mode)},
                     {"action", std::to_underlying(report.recovery_action)},
                     {"failedToRemap", report.has_failed_to_remap}};
  if (report.busy_percent) json["busy"] = *report.busy_percent;
  if (report.memory) {
    json["total"] = report.memory->total.count();
    json["reserved"] = report.memory->reserved.count();
    json["used"] = report.memory->used.count();
  }
  return json;
}

CardReport ReadCardReport(const Json& json) {
  const auto number = [&](const char* key) { return IntegerOf(At(json, key)).value_or(0); };
  CardReport report{.index = static_cast<int>(number("index")),
                    .failure = TextAt(json, "failure"),
                    .uuid = TextAt(json, "uuid"),
                    .model = TextAt(json, "model"),
                    .minor = static_cast<int>(number("minor")),
                    .threads = number("threads"),
                    .mode = static_cast<CardReport::Mode>(number("mode")),
                    .recovery_action = static_cast<CardReport::Action>(number("action")),
                    .has_failed_to_remap = At(json, "failedToRemap") == true};
  if (!At(json, "busy").is_null()) report.busy_percent = static_cast<int>(number("busy"));
  if (!At(json, "total").is_null()) {
    report.memory = {.total = Bytes(number("total")),
                     .reserved = Bytes(number("reserved")),
                     .used = Bytes(number("used"))};
  }
  return report;
}

}  // namespace gpuslice::agent

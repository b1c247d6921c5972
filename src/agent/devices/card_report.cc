#include "agent/devices/card_report.h"

#include <utility>

#include "api/card_layout.h"

namespace gpuslice::agent {
namespace {

Json WriteMemory(const CardReport::Memory& memory) {
  return {
      {"total", memory.total.count()}, {"reserved", memory.reserved.count()}, {"used", memory.used.count()}};
}

CardReport::Memory ReadMemory(const Json& json) {
  const auto size = [&](const char* key) { return Bytes(IntegerOf(At(json, key)).value_or(0)); };
  return {.total = size("total"), .reserved = size("reserved"), .used = size("used")};
}

}  // namespace

Json WriteMigDevice(const CardReport::MigDevice& device) {
  return {{"uuid", device.uuid},
          {"model", device.model},
          {"mig", WriteMig(device.mig)},
          {"memory", WriteMemory(device.memory)},
          {"threads", device.threads}};
}

CardReport::MigDevice ReadMigDevice(const Json& json) {
  return {.uuid = TextAt(json, "uuid"),
          .model = TextAt(json, "model"),
          .mig = ReadMig(At(json, "mig")).value_or(Mig()),
          .memory = ReadMemory(At(json, "memory")),
          .threads = IntegerOf(At(json, "threads")).value_or(0)};
}

Json WriteCardReport(const CardReport& report) {
  JsonObject json = {{"index", report.index},
                     {"failure", report.failure},
                     {"uuid", report.uuid},
                     {"model", report.model},
                     {"minor", report.minor},
                     {"threads", report.threads},
                     {"mode", std::to_underlying(report.mode)},
                     {"action", std::to_underlying(report.recovery_action)},
                     {"failedToRemap", report.has_failed_to_remap},
                     {"numaNode", report.numa_node},
                     {"mig", WriteMig({.profiles = report.mig_profiles})}};
  if (report.busy_percent) json["busy"] = *report.busy_percent;
  if (report.memory) json["memory"] = WriteMemory(*report.memory);
  JsonArray& devices = json["migDevices"].emplace_array();
  for (const CardReport::MigDevice& device : report.mig_devices) devices.push_back(WriteMigDevice(device));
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
                    .has_failed_to_remap = At(json, "failedToRemap") == true,
                    .numa_node = static_cast<int>(number("numaNode")),
                    .mig_profiles = ReadMig(At(json, "mig")).value_or(Mig()).profiles};
  if (!At(json, "busy").is_null()) report.busy_percent = static_cast<int>(number("busy"));
  if (!At(json, "memory").is_null()) report.memory = ReadMemory(At(json, "memory"));
  for (const Json& device : ItemsOf(At(json, "migDevices")))
    report.mig_devices.push_back(ReadMigDevice(device));
  return report;
}

CardReport ReportOn(const Card& card, CardReport report) {
  using enum CardReport::Mode;
  if (!IsMig(card) || !report.failure.empty()) return report;
  if (card.mig.kind == Mig::Kind::kOnDemand) {
    const CardReport::Mode in_mig_mode = report.mig_profiles.empty() ? kNoProfiles : kShareable;
    report.mode = report.mode == kMig ? in_mig_mode : kMigIsOff;
    return report;
  }
  const auto device = std::ranges::find(report.mig_devices, card.id, &CardReport::MigDevice::uuid);
  report.mode = kDeviceIsGone;
  report.memory.reset();
  report.busy_percent.reset();
  if (device == report.mig_devices.end()) return report;
  report.mode = kShareable;
  report.uuid = device->uuid;
  report.model = device->model;
  report.memory = device->memory;
  report.threads = device->threads;
  return report;
}

}  // namespace gpuslice::agent

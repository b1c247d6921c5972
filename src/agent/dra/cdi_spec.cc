#include "agent/dra/cdi_spec.h"

#include <fmt/format.h>

#include "api/dra/names.h"

namespace gpuslice::agent {
namespace {

std::string ClaimKind() { return std::string(dra::kDriver) + "/claim"; }

JsonObject EditsOf(const Delivery& delivery) {
  JsonArray variables;
  for (const auto& [name, value] : delivery.variables)
    variables.emplace_back(fmt::format("{}={}", name, value));
  JsonArray mounts;
  for (const TextMap* each : {&delivery.mounts, &delivery.writable_mounts}) {
    for (const auto& [inside, on_host] : *each) {
      mounts.push_back(
          JsonObject{{"containerPath", inside},
                     {"hostPath", on_host},
                     {"options", JsonArray{"rbind", "rprivate", each == &delivery.mounts ? "ro" : "rw"}}});
    }
  }
  JsonArray nodes;
  for (const auto& [inside, on_host] : delivery.devices)
    nodes.push_back(JsonObject{{"path", inside}, {"hostPath", on_host}, {"permissions", "rw"}});
  return {{"env", variables}, {"mounts", mounts}, {"deviceNodes", nodes}};
}

}  // namespace

std::string CdiNameOf(const std::string& device) { return ClaimKind() + "=" + device; }

Json CdiSpecOf(const std::map<std::string, Delivery>& by_device) {
  JsonArray devices;
  for (const auto& [name, delivery] : by_device)
    devices.push_back(JsonObject{{"name", name}, {"containerEdits", EditsOf(delivery)}});
  // The first version in which a device node has a hostPath, and a name may start with a digit.
  return JsonObject{{"cdiVersion", "0.5.0"}, {"kind", ClaimKind()}, {"devices", devices}};
}

}  // namespace gpuslice::agent

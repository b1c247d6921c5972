#include "api/fields/host.h"

#include "api/fields/fields.h"
#include "model/high_water.h"
#include "model/quantity.h"

namespace gpuslice {
namespace {

// `host` with whichever of the two the list gives.
Host Overlaid(Host host, const Json& resources) {
  if (const Json& cpu = At(resources, "cpu"); !cpu.is_null()) {
    const auto millicores = ParseThousandths(cpu.is_string() ? std::string(TextOf(cpu)) : ToText(cpu));
    host.millicores = std::min(millicores.value_or(Host::kMostMillicores), Host::kMostMillicores);
  }
  if (const auto memory = QuantityAt(resources, "memory")) host.memory = Bytes(*memory);
  return host;
}

}  // namespace

Host HostIn(const Json& resources) { return Overlaid({}, resources); }

Host HostRequestOf(const Json& spec) {
  HighWater<Host> peak;
  const auto start = [&](const Json& container, bool keeps_running) {
    const Json& resources = At(container, "resources");
    peak.Add(Overlaid(HostIn(At(resources, "limits")), At(resources, "requests")), keeps_running);
  };
  for (const Json& container : ItemsOf(At(spec, "initContainers"))) start(container, IsSidecar(container));
  for (const Json& container : ItemsOf(At(spec, "containers"))) start(container, true);
  return Overlaid(peak.mark(), At(spec, "resources", "requests")) + HostIn(At(spec, "overhead"));
}

}  // namespace gpuslice

#include "simulate/inputs.h"

#include <fmt/format.h>

#include "api/manifests/objects.h"
#include "api/resources.h"
#include "base/text.h"
#include "simulate/manifests.h"
#include "simulate/workload/trace.h"

namespace gpuslice::simulate {

namespace {

// A table's nodes serve whatever spellings the pods use.
void OfferDevices(Workload& workload) {
  Spellings spellings = {Spelling::kGpuslice};
  for (const Job& job : workload.jobs) {
    for (const ContainerRequest& container : job.request->containers) spellings.insert(container.spelling);
  }
  for (Machine& machine : workload.machines) {
    if (!machine.from_table) continue;
    machine.node.spellings = spellings;
    for (const DeviceResource& resource : DeviceResourcesOf(machine.node)) {
      if (!machine.node.cards.empty()) machine.node.offered[resource.name] = resource.CountOn(machine.node);
    }
  }
}

Result<> CheckComplete(const Files& files, const Workload& workload) {
  if (workload.jobs.empty() && !workload.mistakes.empty()) return InvalidError("no pod is left to place");
  if (workload.jobs.empty()) return InvalidError(Join(files.pods, " and ") + " has no pods", "add one");
  const auto has_memory = [](const Machine& machine) {
    return std::ranges::any_of(machine.node.cards, [](const Card& card) { return card.size > Bytes(); });
  };
  if (std::ranges::none_of(workload.machines, has_memory)) {
    if (!files.nodes.empty())
      return InvalidError(Join(files.nodes, " and ") + " has no node with a GPU", "add one");
    return InvalidError("the cluster has no shared GPUs",
                        "run gpuslice-agent on its GPU nodes, or give --nodes");
  }
  const auto sizeless = std::ranges::find(workload.machines, false, &Machine::has_sizes);
  const auto in_bytes = std::ranges::find_if(workload.jobs, [](const Job& job) {
    return !std::ranges::all_of(job.request->containers, IsFraction, &ContainerRequest::memory);
  });
  if (sizeless == workload.machines.end() || in_bytes == workload.jobs.end()) return {};
  return InvalidError(
      fmt::format("pod {} asks for an amount of GPU memory, but the size of {}'s cards is not given",
                  in_bytes->name, sizeless->node.name),
      "add the column gpu_memory_mib to the nodes");
}

}  // namespace

Result<> ReadWorkload(const Files& files, Workload& workload) {
  for (const std::string& path : files.nodes) {
    const Result<> added = manifests::ReadInput(path).and_then([&](const std::string& text) {
      return manifests::AreManifests(text) ? AddNodeManifests(path, text, workload)
                                           : AddNodeTable(path, text, workload);
    });
    if (!added) return std::unexpected(added.error());
  }
  for (const std::string& path : files.pods) {
    const Result<> added = manifests::ReadInput(path).and_then([&](const std::string& text) -> Result<> {
      if (!manifests::AreManifests(text)) return AddPodTable(path, text, files.timed, workload);
      if (files.timed)
        return InvalidError(path + " has manifests, which give no times", "leave --departures out");
      return AddPodManifests(path, text, workload);
    });
    if (!added) return std::unexpected(added.error());
  }
  OfferDevices(workload);
  return CheckComplete(files, workload);
}

}  // namespace gpuslice::simulate

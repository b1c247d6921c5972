#include "simulate/inputs.h"

#include <absl/strings/str_split.h>

#include <format>

#include "api/resources.h"
#include "base/encoding.h"
#include "base/text.h"
#include "simulate/manifests.h"
#include "simulate/trace.h"

namespace gpuslice::simulate {

Result<std::string> ReadText(const std::string& path) {
  constexpr std::size_t kMostMebibytes = 64;
  return ReadTextFile(path == "-" ? "/dev/stdin" : path, kMostMebibytes);
}

namespace {

bool IsManifests(std::string_view text) {
  for (const std::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    if (Trim(line).starts_with("apiVersion:") || Trim(line).starts_with("kind:")) return true;
  }
  return Trim(text).starts_with('{');
}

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
      std::format("pod {} asks for an amount of GPU memory, but the size of {}'s cards is not given",
                  in_bytes->name, sizeless->node.name),
      "add the column gpu_memory_mib to the nodes");
}

}  // namespace

Result<Workload> ReadWorkload(const Files& files, Workload workload) {
  for (const std::string& path : files.nodes) {
    const Result<> added = ReadText(path).and_then([&](const std::string& text) {
      return IsManifests(text) ? AddNodeManifests(path, text, workload) : AddNodeTable(path, text, workload);
    });
    if (!added) return std::unexpected(added.error());
  }
  for (const std::string& path : files.pods) {
    const Result<> added = ReadText(path).and_then([&](const std::string& text) -> Result<> {
      if (!IsManifests(text)) return AddPodTable(path, text, files.timed, workload);
      if (files.timed)
        return InvalidError(path + " has manifests, which give no times", "leave --departures out");
      return AddPodManifests(path, text, workload);
    });
    if (!added) return std::unexpected(added.error());
  }
  OfferDevices(workload);
  return CheckComplete(files, workload).transform([&] { return std::move(workload); });
}

}  // namespace gpuslice::simulate

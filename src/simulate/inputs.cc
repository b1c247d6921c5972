#include "simulate/inputs.h"

#include <fmt/format.h>

#include <array>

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
  for (std::vector<Machine>* machines : {&workload.machines, &workload.node_types}) {
    for (Machine& machine : *machines) {
      if (machine.from_table) ServeAsAnAgentWould(machine.node, spellings);
    }
  }
}

// Each gang's jobs go where its last one is, since it cannot start before that exists.
void GatherGangs(Workload& workload) {
  std::vector<Job>& jobs = workload.jobs;
  std::vector<std::string> lone;
  std::map<std::string, std::size_t> last;
  for (const auto& [position, job] : std::views::enumerate(jobs)) {
    if (job.member) last[job.member->gang] = static_cast<std::size_t>(position);
  }
  std::map<std::string, std::vector<Job>> early;
  std::vector<Job> gathered;
  for (auto&& [position, job] : std::views::enumerate(jobs)) {
    if (!job.member) {
      gathered.push_back(std::move(job));
      continue;
    }
    const std::string gang = job.member->gang;
    std::vector<Job>& members = early[gang];
    members.emplace_back(std::move(job)).together = 0;
    if (std::cmp_less(position, last[gang])) continue;
    if (members.size() == 1) lone.push_back(gang);
    members.front().together = members.size();
    gathered.append_range(members | std::views::as_rvalue);
  }
  jobs = std::move(gathered);
  if (!lone.empty()) workload.notes.push_back("these groups have only one GPU pod: " + FirstFew(lone, 10));
}

// A name that is misspelt would otherwise pass for a team with no limit.
void NoteNamespacesWithNoQuota(Workload& workload) {
  if (workload.quotas.empty()) return;
  std::set<std::string> others;
  for (const Job& job : workload.jobs) others.insert(job.ns);
  for (const Quota& quota : workload.quotas) others.erase(quota.ns);
  if (others.empty()) return;
  workload.notes.push_back("the pods of these namespaces have no quota: " +
                           FirstFew({others.begin(), others.end()}, 10));
}

Result<> AddQuotas(const Files& files, Workload& workload) {
  for (const std::string& path : files.quotas) {
    const std::size_t before = workload.quotas.size();
    const Result<> added = manifests::ReadInput(path).and_then([&](const std::string& text) {
      return manifests::AreManifests(text) ? AddQuotaManifests(path, text, workload) : Result<>();
    });
    if (!added) return std::unexpected(added.error());
    if (workload.quotas.size() == before) {
      return InvalidError(path + " has no ResourceQuota that limits GPUs",
                          "give it one, with a key such as limits.gpuslice.io/memory");
    }
  }
  for (QuotaLimit& limit : workload.quotas | std::views::transform(&Quota::limits) | std::views::join)
    limit.borrow_limit = files.lends ? limit.borrow_limit : 0;
  NoteNamespacesWithNoQuota(workload);
  return {};
}

Result<> CheckNodeTypes(const Files& files, const std::vector<Machine>& types) {
  constexpr std::size_t kMostNodeTypes = 64;
  const std::string paths = Join(files.node_types, " and ");
  if (types.empty() && !files.node_types.empty()) return InvalidError(paths + " has no node", "add one");
  if (types.size() > kMostNodeTypes) {
    return TooLargeError(fmt::format("{} has more than the limit of {} types of node", paths, kMostNodeTypes),
                         "give fewer");
  }
  const auto has_price = [](const Machine& it) { return it.price.has_value(); };
  const auto priceless = std::ranges::find_if_not(types, has_price);
  if (priceless == types.end() || std::ranges::none_of(types, has_price)) return {};
  return InvalidError(fmt::format("{} gives no price for {}", paths, priceless->node.name),
                      "give every type a price, or none");
}

Result<> CheckComplete(const Files& files, const Workload& workload) {
  if (workload.jobs.empty() && !workload.mistakes.empty()) return InvalidError("no pod is left to place");
  if (workload.jobs.empty() && files.pods.empty())
    return InvalidError("the cluster has no such GPU pod", "give --pods");
  if (workload.jobs.empty()) return InvalidError(Join(files.pods, " and ") + " has no pods", "add one");
  const std::array lists = {std::span(workload.machines), std::span(workload.node_types)};
  auto machines = std::views::join(lists);
  const auto has_memory = [](const Machine& machine) {
    return std::ranges::any_of(machine.node.cards, [](const Card& card) { return card.size > Bytes(); });
  };
  if (std::ranges::none_of(machines, has_memory)) {
    const std::vector<std::string>& given = files.node_types.empty() ? files.nodes : files.node_types;
    if (!given.empty()) return InvalidError(Join(given, " and ") + " has no node with a GPU", "add one");
    return InvalidError("the cluster has no shared GPUs",
                        "run gpuslice-agent on its GPU nodes, or give --nodes");
  }
  const auto sizeless = std::ranges::find(machines, false, &Machine::has_sizes);
  const auto in_bytes = std::ranges::find_if(workload.jobs, [](const Job& job) {
    return !std::ranges::all_of(job.request->containers, IsFraction, &ContainerRequest::memory);
  });
  if (sizeless == machines.end() || in_bytes == workload.jobs.end()) return {};
  return InvalidError(
      fmt::format("pod {} asks for an amount of GPU memory, but the size of {}'s cards is not given",
                  in_bytes->name, (*sizeless).node.name),
      "add the column gpu_memory_mib to the nodes");
}

}  // namespace

Result<> ReadWorkload(const Files& files, Workload& workload) {
  for (const std::string& path : files.nodes) {
    const Result<> added = manifests::ReadInput(path).and_then([&](const std::string& text) {
      return manifests::AreManifests(text) ? AddNodeManifests(path, text, workload.machines, workload)
                                           : AddNodeTable(path, text, workload);
    });
    if (!added) return std::unexpected(added.error());
  }
  for (const std::string& path : files.node_types) {
    const Result<> added = manifests::ReadInput(path).and_then([&](const std::string& text) {
      return manifests::AreManifests(text) ? AddNodeManifests(path, text, workload.node_types, workload)
                                           : AddNodeTypeTable(path, text, workload);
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
  // Pods with no times all wait at once, and kube-scheduler takes the most important first.
  if (!files.timed) std::ranges::stable_sort(workload.jobs, std::greater(), &Job::priority);
  GatherGangs(workload);
  return AddQuotas(files, workload)
      .and_then([&] { return CheckNodeTypes(files, workload.node_types); })
      .and_then([&] { return CheckComplete(files, workload); });
}

}  // namespace gpuslice::simulate

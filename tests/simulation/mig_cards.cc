#include "simulation/mig_cards.h"

#include <fmt/format.h>

#include "agent/devices/nvml_tasks.h"
#include "agent/mig/instance_file.h"
#include "simulation/timeline.h"

namespace gpuslice::simulation {
namespace {

struct MigWorld {
  std::map<std::string, TextMap> instances;  // By card.
  TextMap lost;                              // The UUIDs that a reboot has taken, by InstanceId.
  TextMap files;                             // By path.
  int created = 0;
};

MigWorld& TheMigWorld() {
  static MigWorld world;
  return world;
}

}  // namespace

Mig OnDemandMig(int gibibytes) {
  Mig mig{.kind = Mig::Kind::kOnDemand};
  const int all = gibibytes / kSliceGibibytes;
  for (int slices = 1; slices <= std::min(all, 3); ++slices) {
    MigProfile& profile =
        mig.profiles.emplace_back(fmt::format("{}g.{}gb", slices, slices * kSliceGibibytes),
                                  GiB(slices * std::int64_t{kSliceGibibytes}), 100 * slices / all, slices);
    for (int start = 0; start + slices <= all; start += slices) profile.starts.push_back(start);
  }
  return mig;
}

const TextMap& InstancesOn(const std::string& card) { return TheMigWorld().instances[card]; }

void LoseInstances(const Gibibytes& cards) {
  for (const auto& [card, size] : cards) {
    for (const auto& [id, uuid] : std::exchange(TheMigWorld().instances[card], {}))
      TheMigWorld().lost[id] = uuid;
  }
}

void LoseInstancesAndRecords() { TheMigWorld() = {}; }

}  // namespace gpuslice::simulation

// In place of agent/devices/nvml_tasks.cc and agent/mig/instance_file.cc. MigManager holds a mutex around
// these, so none may pause. tests/test_mig_on_demand.py crashes the agent inside them.
namespace gpuslice::agent {

Result<Instances> AskForInstances(const DiscoveryOptions& /*options*/, const Card& card) {
  Instances instances;
  for (const auto& [id, uuid] : simulation::InstancesOn(card.id)) {
    const MigInstance instance = ParseInstanceId(id).value_or(MigInstance());
    const MigProfile& profile = *ProfileOf(instance, card.mig);
    instances.push_back(
        {.profile = profile.name,
         .start = instance.start,
         .slices = profile.SlicesAt(instance.start),
         .device = CardReport::MigDevice{
             .uuid = uuid, .mig = {.kind = Mig::Kind::kDevice}, .memory = {.total = profile.size}}});
  }
  return instances;
}

Result<Instances> AskToCreate(const DiscoveryOptions& options, const Card& card,
                              const MigInstance& instance) {
  const SliceMask slices = ProfileOf(instance, card.mig)->SlicesAt(instance.start);
  if (std::ranges::any_of(*AskForInstances(options, card),
                          [&](const ExistingInstance& it) { return (it.slices & slices) != 0; }))
    return FailedError("insufficient resources");
  simulation::MigWorld& world = simulation::TheMigWorld();
  const std::string id = InstanceId(instance);
  const auto lost = world.lost.extract(id);
  world.instances[card.id][id] = lost ? lost.mapped() : fmt::format("MIG-{}", ++world.created);
  simulation::World().Note(id + " is created");
  return AskForInstances(options, card);
}

// No program has the instance open, so the driver does not protect it.
Result<Instances> AskToDestroy(const DiscoveryOptions& options, const Card& card,
                               const MigInstance& instance) {
  simulation::TheMigWorld().instances[card.id].erase(InstanceId(instance));
  simulation::World().Note(InstanceId(instance) + " is destroyed");
  return AskForInstances(options, card);
}

Result<LinksByUuid> AskForLinks(const DiscoveryOptions& /*options*/, const std::vector<Card>& /*cards*/) {
  return FailedError("the model has no links");
}

Result<Json> DoNvmlTask(const Library& /*nvml*/, std::span<const nvmlDevice_t> /*devices*/,
                        const Json& /*task*/) {
  return FailedError("the model has no NVML");
}

std::optional<std::string> ReadInstanceFile(const std::string& path) {
  const TextMap& files = simulation::TheMigWorld().files;
  return files.contains(path) ? std::optional(files.at(path)) : std::nullopt;
}

Result<> WriteInstanceFile(const std::string& path, const std::string& text) {
  simulation::TheMigWorld().files[path] = text;
  return {};
}

}  // namespace gpuslice::agent

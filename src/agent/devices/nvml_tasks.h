#pragma once

#include <span>

#include "agent/devices/nvml_mig.h"

// What the agent has NVML do once, each time in a helper process of its own. These block until it has
// answered. If it crashes or takes too long, the error is kUnavailable, and the task may have been done in
// part.
namespace gpuslice::agent {

// Between every two of these cards.
Result<LinksByUuid> AskForLinks(const DiscoveryOptions& options, const std::vector<Card>& cards);

// Each gives the instances that the card has afterwards.
using Instances = std::vector<ExistingInstance>;
Result<Instances> AskForInstances(const DiscoveryOptions& options, const Card& card);
Result<Instances> AskToCreate(const DiscoveryOptions& options, const Card& card, const MigInstance& instance);
Result<Instances> AskToDestroy(const DiscoveryOptions& options, const Card& card,
                               const MigInstance& instance);

// The helper's side. There is a device for each card that was named, which is null if it does not answer.
Result<Json> DoNvmlTask(const Library& nvml, std::span<const nvmlDevice_t> devices, const Json& task);

}  // namespace gpuslice::agent

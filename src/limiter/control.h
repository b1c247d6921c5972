#pragma once

#include "limiter/container.h"
#include "limiter/format/control_file.h"

// This process's side of the control and activity files. None of it needs the Lock.
namespace gpuslice::limiter {

using Activity = share::ActivityLayout::Entry;

// For OpenContainer. A file that is missing or unusable leaves the process with no gate.
void MapControlFiles(const char* control_path, const char* activity_path);
void ClaimActivity(std::size_t slot);

// With no file it is all zeroes.
const share::ControlLayout& TheControl();

// Null for a card that the container was not given, and where there is no file.
Activity* ActivityOn(Card card);

// Of each card, as it is now. 0 for a card that the container was not given.
std::uint64_t ShareOn(Card card);

// Waits for the agent to raise the share to this, if the pod may grow by itself. Call it without the Lock.
void AwaitGrowth(Card card, std::uint64_t bytes);

// Whether the agent's heartbeat has changed within the last second, or this process has not looked for as
// long.
bool IsAgentAlive();

}  // namespace gpuslice::limiter

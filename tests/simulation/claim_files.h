#pragma once

#include <set>
#include <string>

// What the agent's ClaimStore keeps on a node's disk. The node's name stands for both of its folders.
namespace gpuslice::simulation {

std::set<std::string> CardsInCdiSpec(const std::string& node, const std::string& claim_uid);

void LoseCdiSpecs(const std::string& node);  // As a reboot does.
void LoseAllClaimFiles(const std::string& node);

}  // namespace gpuslice::simulation

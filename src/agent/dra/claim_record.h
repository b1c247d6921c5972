#pragma once

#include "agent/grants/claim_grants.h"

// A claim's grant as it is stored. docs/reference/records.md has the format, which every later release must
// read.
namespace gpuslice::agent {

std::string WriteClaimRecord(const ClaimGrant& grant);
std::optional<ClaimGrant> ReadClaimRecord(std::string_view text);

}  // namespace gpuslice::agent

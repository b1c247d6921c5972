#pragma once

#include "agent/grants/claim_grants.h"

namespace gpuslice::agent {

// What is on the node's disk for each prepared claim. The kubelet does not prepare a claim again when the
// agent restarts, so the grant is stored.
class ClaimStore {
 public:
  ClaimStore(const std::string& state_folder, std::string cdi_folder)
      : folder_(state_folder + "/claims"), cdi_folder_(std::move(cdi_folder)) {}

  // It leaves out, with a warning, a file that it cannot read.
  [[nodiscard]] ClaimGrants Load() const;
  [[nodiscard]] Result<> Put(const ClaimGrant& grant) const;
  [[nodiscard]] Result<> PutCdiSpec(const std::string& uid, const Json& spec) const;
  [[nodiscard]] Result<> Remove(const std::string& uid) const;

 private:
  [[nodiscard]] std::string GrantPath(const std::string& uid) const;
  [[nodiscard]] std::string CdiPath(const std::string& uid) const;

  const std::string folder_;
  const std::string cdi_folder_;
};

}  // namespace gpuslice::agent

#include "simulation/claim_files.h"

#include "agent/dra/claim_record.h"
#include "agent/dra/claim_store.h"
#include "base/text.h"
#include "simulation/timeline.h"

namespace gpuslice::simulation {
namespace {

// By the claim's UID.
TextMap& FilesIn(const std::string& folder) {
  static std::map<std::string, TextMap> by_folder;
  return by_folder[folder];
}

// A crash can come between any two writes.
void WaitForDisk() { Task::Pause(World().Between(0ms, 5ms)); }

}  // namespace

std::set<std::string> CardsInCdiSpec(const std::string& node, const std::string& claim_uid) {
  const Json spec = ParseJson(ValueOf(FilesIn(node), claim_uid)).value_or(nullptr);
  std::set<std::string> cards;
  for (const Json& device : ItemsOf(At(spec, "devices"))) {
    for (const Json& variable : ItemsOf(At(device, "containerEdits", "env")))
      cards.insert_range(Split(TextOf(variable).substr(TextOf(variable).find('=') + 1), ','));
  }
  return cards;
}

void LoseCdiSpecs(const std::string& node) { FilesIn(node).clear(); }

void LoseAllClaimFiles(const std::string& node) {
  LoseCdiSpecs(node);
  FilesIn(node + "/claims").clear();
}

}  // namespace gpuslice::simulation

// In place of agent/dra/claim_store.cc.
namespace gpuslice::agent {

ClaimGrants ClaimStore::Load() const {
  ClaimGrants grants;
  for (const auto& [uid, text] : simulation::FilesIn(folder_))
    grants[uid] = ReadClaimRecord(text).value_or(ClaimGrant());
  return grants;
}

Result<> ClaimStore::Put(const ClaimGrant& grant) const {
  simulation::WaitForDisk();
  simulation::FilesIn(folder_)[grant.claim.uid] = WriteClaimRecord(grant);
  return {};
}

Result<> ClaimStore::PutCdiSpec(const std::string& uid, const Json& spec) const {
  simulation::WaitForDisk();
  simulation::FilesIn(cdi_folder_)[uid] = ToText(spec);
  return {};
}

Result<> ClaimStore::Remove(const std::string& uid) const {
  simulation::FilesIn(cdi_folder_).erase(uid);
  simulation::WaitForDisk();
  simulation::FilesIn(folder_).erase(uid);
  return {};
}

}  // namespace gpuslice::agent

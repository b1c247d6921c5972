#pragma once

#include <map>
#include <set>

#include "base/result.h"
#include "model/mig.h"

namespace gpuslice::agent {

// The MIG instances that the agent has created, or is about to. It destroys no others, so each is on the disk
// before it is on the card. docs/reference/records.md has the file's format.
class InstanceStore {
 public:
  struct Entry {
    std::string pod_uid;
    std::string boot_id;     // No instance outlasts a reboot, so one at its position is then somebody else's.
    std::string uuid;        // Empty until it has been created.
    std::string given_uuid;  // The one that its container got, once it has. It outlasts a reboot.
  };

  InstanceStore(const std::string& state_folder, const std::string& node);

  [[nodiscard]] const std::map<MigInstance, Entry>& entries() const { return entries_; }
  // The UUIDs of those that have an entry.
  [[nodiscard]] std::set<std::string> Cards() const;

  // If the file cannot be written, nothing changes.
  Result<> Put(const MigInstance& instance, const Entry& entry);
  Result<> Remove(const MigInstance& instance);

 private:
  Result<> Store(std::map<MigInstance, Entry> entries);

  std::string path_;
  std::map<MigInstance, Entry> entries_;
};

}  // namespace gpuslice::agent

#pragma once

#include "agent/grants/node_state.h"
#include "agent/limits/activity_reader.h"
#include "agent/limits/control_file.h"
#include "agent/resize/share_store.h"

namespace gpuslice::agent {

// The shares in the containers' control files. Use it from one thread.
class FileShareStore final : public ShareStore {
 public:
  FileShareStore(std::string state_folder, const NodeState& state)
      : state_folder_(std::move(state_folder)), state_(state) {}

  std::map<std::string, StoredShares> ReadResized() override;
  Result<StoredShare> Read(const std::string& pod_uid, const ContainerRequest& container) override;
  Result<> Write(const ContainerId& container, const StoredShare& share) override;
  Flaw WhyStillHeld(const ContainerId& container, const StoredShare& share) override;
  Bytes OfferGrowth(const ContainerId& container, const StoredShare& share, Bytes ceiling) override;
  void RefuseGrowth(const ContainerId& container, Bytes wanted) override;
  void Forget(const std::string& pod_uid) override;

 private:
  struct Growing {
    ControlFile control;
    std::unique_ptr<ActivityReader> activity;
  };

  const std::string state_folder_;
  const NodeState& state_;
  std::map<ContainerId, Growing> growing_;
  std::map<ContainerId, Time> changed_at_;  // Its limit.
};

}  // namespace gpuslice::agent

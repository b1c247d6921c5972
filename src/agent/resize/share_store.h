#pragma once

#include <vector>

#include "base/result.h"
#include "model/advice.h"
#include "model/request.h"

namespace gpuslice::agent {

// A running container's share, as its node keeps it through restarts of the agent and reboots.
struct StoredShare {
  std::vector<std::string> cards;  // UUIDs.
  Share requested;                 // By its spec.
  Share granted;                   // What counts as booked.
  Bytes limit;                     // What it is held to. It is below the grant while the container shrinks.
};

using StoredShares = std::map<std::string, StoredShare>;  // By container name.

struct ContainerId {
  std::string pod_uid;
  std::string name;

  friend auto operator<=>(const ContainerId&, const ContainerId&) = default;
};

// Where resizing meets the containers. The fault simulation has one of its own.
class ShareStore {
 public:
  ShareStore() = default;
  ShareStore(const ShareStore&) = delete;
  ShareStore& operator=(const ShareStore&) = delete;
  virtual ~ShareStore() = default;

  // Those that differ from their requests, by their pod's UID.
  virtual std::map<std::string, StoredShares> ReadResized() = 0;
  // The error says why the container cannot be resized.
  virtual Result<StoredShare> Read(const std::string& pod_uid, const ContainerRequest& container) = 0;
  // Wherever a crash cuts it short, the grant that is stored covers the limit that is in force.
  virtual Result<> Write(const ContainerId& container, const StoredShare& share) = 0;

  // Why the container may still hold more than its limit.
  virtual Flaw WhyStillHeld(const ContainerId& container, const StoredShare& share) = 0;

  // Lets an allocation wait for the share to grow, up to `ceiling`. It returns the least share that one is
  // waiting for, or 0.
  virtual Bytes OfferGrowth(const ContainerId& container, const StoredShare& share, Bytes ceiling) = 0;
  // Ends the waits for that much or more.
  virtual void RefuseGrowth(const ContainerId& container, Bytes wanted) = 0;
  // Frees what it keeps in memory for a pod that has ended.
  virtual void Forget(const std::string& pod_uid) = 0;
};

}  // namespace gpuslice::agent

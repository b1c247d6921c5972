#pragma once

#include "agent/resize/share_store.h"
#include "simulation/objects.h"
#include "simulation/timeline.h"

namespace gpuslice::simulation {

// A node's containers with their control files, which outlive the agent, the kubelet and a reboot. Each
// program takes all that its limit allows at once, and gives memory back only after a while.
class Containers final : public agent::ShareStore {
 public:
  // A pod that is admitted again keeps its files.
  void Add(const std::string& uid, const Shape& shape, const Cards& cards);
  // Its last container's next allocation needs a share of this size.
  void Want(const std::string& uid, const Shape& shape, int gibibytes);

  // The pod with the sizes that its containers may use or still hold, and with those that are booked.
  [[nodiscard]] Shape Held(const std::string& uid, Shape shape) const;
  [[nodiscard]] Shape Granted(const std::string& uid, Shape shape) const;
  [[nodiscard]] std::uint64_t changes() const { return changes_; }

  std::map<std::string, agent::StoredShares> ReadResized() override;
  Result<agent::StoredShare> Read(const std::string& pod_uid, const ContainerRequest& container) override;
  Result<> Write(const agent::ContainerId& container, const agent::StoredShare& share) override;
  Flaw WhyStillHeld(const agent::ContainerId& container, const agent::StoredShare& share) override;
  Bytes OfferGrowth(const agent::ContainerId& container, const agent::StoredShare& share,
                    Bytes ceiling) override;
  void RefuseGrowth(const agent::ContainerId& container, Bytes wanted) override;
  void Forget(const std::string& /*pod_uid*/) override {}

 private:
  struct Container {
    agent::StoredShare share;
    Bytes used;
    Bytes wanted;
  };

  [[nodiscard]] Shape WithSizes(const std::string& uid, Shape shape,
                                Bytes (*size_of)(const Container&)) const;

  std::map<agent::ContainerId, Container> containers_;
  std::uint64_t changes_ = 0;
  Lifetime life_;
};

}  // namespace gpuslice::simulation

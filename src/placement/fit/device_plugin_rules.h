#pragma once

#include <optional>

#include "model/occupancy.h"
#include "placement/fit/refusal.h"

namespace gpuslice {

// What the kubelet's device manager needs of a pod, beyond room on the cards: the node must offer each of the
// pod's resources, list one of them as devices, and have enough devices left. kube-scheduler is told to
// ignore those amounts, and the kubelet would fail the pod. Placement knows device plugins only through this
// class.
class DevicePluginRules {
 public:
  // `node_class` must outlive it.
  DevicePluginRules(const Request& request, const Node& node_class);

  // Whatever the node's occupancy.
  [[nodiscard]] const std::optional<Refusal>& WhyNotServed() const { return unserved_; }

  [[nodiscard]] bool HasDevices(const Occupancy& occupancy) const {
    return ShortResource(occupancy) == devices_.size();
  }
  // Only where it has not.
  [[nodiscard]] Refusal WhyTooFewDevices(const Occupancy& occupancy) const;

 private:
  [[nodiscard]] std::size_t ShortResource(const Occupancy& occupancy) const {
    std::size_t i = 0;
    while (i < devices_.size() && devices_[i] <= std::max<std::int64_t>(occupancy.extended_left[i], 0)) ++i;
    return i;
  }

  const Node& node_class_;
  std::optional<Refusal> unserved_;
  ExtendedCounts devices_;
};

}  // namespace gpuslice

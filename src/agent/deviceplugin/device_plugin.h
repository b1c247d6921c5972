#pragma once

#include <functional>
#include <memory>

#include "agent/delivery/delivery.h"
#include "agent/deviceplugin/offers.h"
#include "base/clock.h"
#include "base/socket_file.h"

namespace gpuslice::agent {

// What the kubelet tells a plugin about the container that it is admitting. That is all: it names no pod.
struct AllocateCall {
  std::string resource;
  std::int64_t count = 0;
  std::function<bool()> is_cancelled;
};

// Serves one resource on the kubelet's device-plugin API.
class DevicePlugin {
 public:
  struct Handlers {
    std::function<Result<Delivery>(const AllocateCall&)> allocate;  // May block.
    std::function<void()> before_registering;
  };

  DevicePlugin(std::string folder, Offer offer, Handlers handlers);
  DevicePlugin(const DevicePlugin&) = delete;
  DevicePlugin& operator=(const DevicePlugin&) = delete;
  ~DevicePlugin();

  [[nodiscard]] const std::string& resource() const { return offer_.resource; }

  // Listens and registers, as far as that is needed: at first, after a kubelet restart, which deletes the
  // socket, and after the kubelet has dropped its stream. Call it often.
  // `kubelet` is the socket of the kubelet that the offer was made for, and it registers with no other.
  void Tend(const std::optional<FileIdentity>& kubelet);

  // Empty while the kubelet reads its devices. Just after a registration, it waits a moment for that.
  [[nodiscard]] std::string WhyNotInUse() const;

 private:
  class Endpoint;

  Result<> Listen();

  const std::string folder_;
  const Offer offer_;
  const Handlers handlers_;
  std::unique_ptr<Endpoint> endpoint_;
  Time next_registration_;
  Time watch_due_;
  std::string failure_ = "starting";  // Of listening. While it is empty there is an endpoint.
  Result<> registered_;
};

}  // namespace gpuslice::agent

#include "agent/deviceplugin/messages/device_list.h"

#include <proto/device_plugin.pb.h>

namespace gpuslice::agent {
namespace {

constexpr std::size_t kKubeletMessageLimit = std::size_t{4} << 20;

}  // namespace

bool DeviceList::Add(std::string_view id) {
  // Protobuf reads messages that follow each other as one.
  v1beta1::ListAndWatchResponse one;
  v1beta1::Device& device = *one.add_devices();
  device.set_id(id);
  device.set_health("Healthy");
  if (message_.size() + one.ByteSizeLong() > kKubeletMessageLimit) return false;
  message_.reserve(kKubeletMessageLimit);  // Pages that stay unwritten cost nothing, and growing would copy.
  message_ += one.SerializeAsString();
  ++size_;
  return true;
}

void DeviceList::Clear() {
  message_.clear();
  size_ = 0;
}

}  // namespace gpuslice::agent

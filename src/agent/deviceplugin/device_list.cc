#include "agent/deviceplugin/device_list.h"

namespace gpuslice::agent {
namespace {

constexpr std::size_t kKubeletMessageLimit = std::size_t{4} << 20;

// A field of text or of a message, as protobuf writes it.
std::string WireField(int number, std::string_view content) {
  std::string field(1, static_cast<char>((number << 3) | 2));
  std::size_t length = content.size();
  for (; length > 0x7F; length >>= 7) field += static_cast<char>((length & 0x7F) | 0x80);
  field += static_cast<char>(length);
  return field.append(content);
}

}  // namespace

bool DeviceList::Add(std::string_view id) {
  const std::string device = WireField(1, WireField(1, id) + WireField(2, "Healthy"));
  if (message_.size() + device.size() > kKubeletMessageLimit) return false;
  message_.reserve(kKubeletMessageLimit);  // Pages that stay unwritten cost nothing, and growing would copy.
  message_ += device;
  ++size_;
  return true;
}

void DeviceList::Clear() {
  message_.clear();
  size_ = 0;
}

}  // namespace gpuslice::agent

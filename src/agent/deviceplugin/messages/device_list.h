#pragma once

#include <string>
#include <string_view>

namespace gpuslice::agent {

// A ListAndWatchResponse of healthy devices, in its wire form. As objects, the longest would take 40 MiB.
class DeviceList {
 public:
  // Fails, and adds nothing, past the 4 MiB that the kubelet reads.
  bool Add(std::string_view id);
  void Clear();

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const std::string& message() const { return message_; }

 private:
  std::string message_;
  std::size_t size_ = 0;
};

}  // namespace gpuslice::agent

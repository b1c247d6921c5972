#pragma once

#include <cstddef>
#include <string>

namespace gpuslice::simgpu {

std::string StatePath();

// The file through which processes with the same cards share them. It is sparse, and all zeroes at first.
// The kernel says which processes are alive, by the locks that they hold on its bytes.
class StateFile {
 public:
  // Where each part starts. A part locks only bytes from its own start on.
  static constexpr std::size_t kMemoryPart = 0;
  static constexpr std::size_t kTimePart = std::size_t{2} << 20;
  static constexpr std::size_t kSize = std::size_t{64} << 20;

  explicit StateFile(bool may_create = false);
  StateFile(const StateFile&) = delete;
  StateFile& operator=(const StateFile&) = delete;
  ~StateFile();

  [[nodiscard]] bool IsOpen() const { return number_ >= 0; }

  // For good. Null if that fails.
  [[nodiscard]] void* Map(std::size_t start, std::size_t size) const;

  [[nodiscard]] bool TryLock(std::size_t byte) const;
  [[nodiscard]] bool IsLocked(std::size_t byte) const;
  // Until this process and the children that it has forked have all exited or called exec, even if they
  // close every descriptor.
  void KeepLocks() const;

 private:
  int number_ = -1;
};

}  // namespace gpuslice::simgpu

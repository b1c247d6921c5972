#pragma once

#include <cstdint>
#include <vector>

namespace gpuslice::simgpu {

// The bytes that are really taken on each card. It shares no code with the limiter's ledger, because tests
// check the one against the other.
//
// Processes with the same cards share it through a file; where that cannot be made, a process counts alone.
// As in the kernel module, a process's memory lasts until it and the children that it has forked have all
// exited or called exec. No process ever waits for another.
class PhysicalCount {
 public:
  struct Client {
    unsigned pid = 0;
    unsigned thread = 0;  // The one that started CUDA.
    bool is_in_our_namespace = false;
    std::uint64_t bytes = 0;
  };

  // Makes this process a client. Call it once, before Take.
  void Join();

  // Fails if the card, which has `size` bytes, would be over that.
  bool Take(std::size_t card, std::uint64_t bytes, std::uint64_t size);
  void Give(std::size_t card, std::uint64_t bytes);

  std::vector<Client> ClientsOn(std::size_t card);
  std::uint64_t Used(std::size_t card);
  std::uint64_t Peak(std::size_t card);

 private:
  struct File;
  struct Row;

  bool Map(bool may_create);
  [[nodiscard]] std::vector<const Row*> LivingRows(std::size_t card) const;

  File* file_ = nullptr;
  Row* own_ = nullptr;
};

}  // namespace gpuslice::simgpu

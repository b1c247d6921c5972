#pragma once

#include <optional>

#include "share/ledger.h"
#include "simgpu/spec.h"

// What the two stand-in libraries have in common: the cards, and the count of the bytes that are taken on
// them.
namespace gpuslice::simgpu {

struct Device {
  SimulatedCard card;
  std::string uuid;
  std::size_t position = 0;  // In GPUSLICE_SIM_CARDS.
};

const char* VariableOr(const char* name, const char* otherwise);

// The cards that a container runtime would have given this process. Empty if none can be read.
std::vector<Device> FindDevices();

// Those that a list of indexes or UUIDs names, in its order. As in CUDA, an unknown entry ends the list.
std::vector<Device> Select(const std::vector<Device>& devices, std::string_view list);

// Processes with the same cards share their count, through a file. With no such file, a process counts alone.
class PhysicalCount {
 public:
  // `to_hold` makes the file if it is missing, and claims a slot in it.
  bool Open(bool to_hold);
  share::Ledger& ledger() { return ledger_; }

  // Of the living.
  std::uint64_t Used(const Device& device);

 private:
  std::string path_;
  share::Ledger ledger_;
};

// The low 32 bits are this process's PID, and the others tell its PID namespace.
std::uint64_t ProcessIdentity();

}  // namespace gpuslice::simgpu

#include "simgpu/driver/faults.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "simgpu/driver/machine.h"

namespace gpuslice::simgpu {

std::vector<Fault> ReadFaults() {
  std::vector<Fault> faults;
  const auto close = [](std::FILE* open) { static_cast<void>(std::fclose(open)); };
  const char* path = VariableOr(kFaultsVariable, nullptr);
  const std::unique_ptr<std::FILE, decltype(close)> file(path != nullptr ? std::fopen(path, "re") : nullptr);
  std::array<char, 128> line{};
  while (file && std::fgets(line.data(), line.size(), file.get()) != nullptr) {
    char* end = nullptr;
    const std::size_t card = std::strtoul(line.data(), &end, 10);
    const std::string_view rest(end);
    if (rest == " lost\n") faults.push_back({.card = card, .kind = Fault::Kind::kLost});
    if (rest == " back\n") faults.push_back({.card = card, .kind = Fault::Kind::kBack});
    if (rest.starts_with(" xid ") && rest.ends_with('\n'))
      faults.push_back({.card = card, .xid = std::strtoull(end + 5, nullptr, 10)});
  }
  return faults;
}

bool IsLost(std::size_t card) {
  bool is_lost = false;
  for (const Fault& fault : ReadFaults()) {
    if (fault.card == card && fault.kind != Fault::Kind::kXid) is_lost = fault.kind == Fault::Kind::kLost;
  }
  return is_lost;
}

}  // namespace gpuslice::simgpu

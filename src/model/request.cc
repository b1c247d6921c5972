#include "model/request.h"

namespace gpuslice {
namespace {

Load Larger(Load a, Load b) {
  return {.memory = std::max(a.memory, b.memory), .compute = std::max(a.compute, b.compute)};
}

}  // namespace

Bytes Resolve(Amount amount, Bytes card_size, MemoryUnit unit) {
  if (amount.kind == Amount::Kind::kBytes) return Bytes(amount.value);
  if (amount.kind == Amount::Kind::kUnits) return SizeOf(unit) * amount.value;
  if (amount.value == 100) return card_size;
  return Bytes((card_size * amount.value).count() / 100);
}

Load PeakLoad(const Request& request, const std::vector<std::size_t>& containers, Bytes card_size,
              MemoryUnit unit) {
  Load running;
  Load peak;
  for (const std::size_t position : containers) {
    const ContainerRequest& container = request.containers[position];
    const Load with_this =
        running + Load{.memory = Resolve(container.memory, card_size, unit), .compute = container.compute};
    peak = Larger(peak, with_this);
    if (container.role != Role::kInit) running = with_this;
  }
  return peak;
}

}  // namespace gpuslice

#include "model/request.h"

namespace gpuslice {
namespace {

Load Larger(Load a, Load b) {
  return {.memory = std::max(a.memory, b.memory), .compute = std::max(a.compute, b.compute)};
}

}  // namespace

Bytes Resolve(Amount amount, Bytes card_size, Units units) {
  if (amount.kind == Amount::Kind::kBytes) return Bytes(amount.value);
  if (amount.kind == Amount::Kind::kGpushareUnits) return SizeOf(units.gpushare) * amount.value;
  if (amount.kind == Amount::Kind::kVolcanoUnits) return MiB(units.volcano_mebibytes) * amount.value;
  if (amount.kind == Amount::Kind::kThousandths) return Bytes((card_size * amount.value).count() / 1000);
  if (amount.value == 100) return card_size;
  return MiB(WholeUnits(card_size * amount.value, MemoryUnit::kMiB) / 100);
}

Counts DevicesOf(const Request& request) {
  constexpr std::int64_t kMoreThanAnyNodeHas = std::int64_t{1} << 32;  // Keeps sums from overflowing.
  Counts running;
  Counts peak;
  for (const ContainerRequest& container : request.containers) {
    for (const auto& [resource, count] : container.devices) {
      const std::int64_t with_this = running[resource] + std::min(count, kMoreThanAnyNodeHas);
      peak[resource] = std::max(peak[resource], with_this);
      if (container.role != Role::kInit) running[resource] = with_this;
    }
  }
  return peak;
}

Load PeakLoad(const Request& request, const std::vector<std::size_t>& containers, Bytes card_size,
              Units units) {
  Load running;
  Load peak;
  for (const std::size_t position : containers) {
    const ContainerRequest& container = request.containers[position];
    const Load with_this = running + Load{.memory = Resolve(container.memory, card_size, units),
                                          .compute = static_cast<std::int32_t>(
                                              std::min<std::int64_t>(container.compute, Load::kMostCompute))};
    peak = Larger(peak, with_this);
    if (container.role != Role::kInit) running = with_this;
  }
  peak.pods = containers.empty() ? 0 : 1;
  return peak;
}

Bytes TotalMemory(const Request& request, Bytes card_size, Units units) {
  Bytes running;
  Bytes peak;
  for (const ContainerRequest& container : request.containers) {
    const Bytes with_this =
        running + (Resolve(container.memory, card_size, units) * static_cast<std::int64_t>(container.cards));
    peak = std::max(peak, with_this);
    if (container.role != Role::kInit) running = with_this;
  }
  return peak;
}

}  // namespace gpuslice

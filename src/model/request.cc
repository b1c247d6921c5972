#include "model/request.h"

#include "model/high_water.h"

namespace gpuslice {

double LeastPartOf(Amount amount) {
  constexpr double kRounding = 0.001;
  if (!IsFraction(amount)) return 0;
  return (static_cast<double>(amount.value) / (amount.kind == Amount::Kind::kPercent ? 100 : 1000)) -
         kRounding;
}

Bytes Resolve(Amount amount, Bytes card_size, Units units) {
  if (amount.kind == Amount::Kind::kBytes) return Bytes(amount.value);
  if (amount.kind == Amount::Kind::kGpushareUnits) return SizeOf(units.gpushare) * amount.value;
  if (amount.kind == Amount::Kind::kVolcanoUnits) return MiB(units.volcano_mebibytes) * amount.value;
  if (amount.kind == Amount::Kind::kThousandths) return Bytes((card_size * amount.value).count() / 1000);
  if (amount.value == 100) return card_size;
  return MiB(WholeUnits(card_size * amount.value, MemoryUnit::kMiB) / 100);
}

Request Resized(Request request, const Shares& shares) {
  for (ContainerRequest& container : request.containers) {
    const auto share = shares.find(container.name);
    if (share == shares.end()) continue;
    container.memory = {.kind = Amount::Kind::kBytes, .value = share->second.memory.count()};
    container.compute = share->second.compute;
  }
  return request;
}

Counts DevicesOf(const Request& request) {
  constexpr std::int64_t kMoreThanAnyNodeHas = std::int64_t{1} << 32;  // Keeps sums from overflowing.
  std::map<std::string, HighWater<std::int64_t>> peaks;
  for (const ContainerRequest& container : request.containers) {
    for (const auto& [resource, count] : container.devices)
      peaks[resource].Add(std::min(count, kMoreThanAnyNodeHas), container.role != Role::kInit);
  }
  return MarksOf(peaks);
}

Load PeakLoad(const Request& request, const std::vector<std::size_t>& containers, Bytes card_size,
              Units units, bool is_exclusive) {
  HighWater<Load> loads;
  for (const std::size_t position : containers) {
    const ContainerRequest& container = request.containers[position];
    const std::int64_t compute = std::min<std::int64_t>(container.compute, Load::kMostCompute);
    loads.Add({.memory = Resolve(container.memory, card_size, units),
               .compute = static_cast<std::int32_t>(compute)},
              container.role != Role::kInit);
  }
  Load peak = loads.mark();
  peak.pods = containers.empty() ? 0 : 1;
  if (is_exclusive && peak.pods > 0) peak.memory = std::max(peak.memory, card_size);
  return peak;
}

Bytes TotalMemory(const Request& request, Bytes card_size, Units units) {
  HighWater<Bytes> memory;
  for (const ContainerRequest& container : request.containers) {
    memory.Add(Resolve(container.memory, card_size, units) * static_cast<std::int64_t>(container.cards),
               container.role != Role::kInit);
  }
  return memory.mark();
}

}  // namespace gpuslice

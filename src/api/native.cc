#include "api/native.h"

#include <fmt/format.h>

#include "api/compat/hami.h"
#include "base/text.h"

namespace gpuslice::native {
namespace {

Flaw TooLittleMemory(std::int64_t bytes) {
  if (bytes == 0) {
    return Flaw(fmt::format("asks for {}: 0", kMemory),
                fmt::format("give an amount such as 4Gi, or leave {} out for a whole card", kMemory));
  }
  return Flaw(fmt::format("asks for {0}: {1}, which is {1} bytes", kMemory, bytes),
              fmt::format("add a unit, as in {}{}", bytes, bytes < 256 ? "Gi" : "Mi"));
}

}  // namespace

bool IsUsedBy(const Json& container) {
  return LimitOf(container, kGpus) > 0 || LimitOf(container, kMemory) > 0 || LimitOf(container, kCompute) > 0;
}

ContainerReading ReadContainer(const Json& container, ContainerReading other) {
  if (!IsUsedBy(container)) return other;
  const std::int64_t gpus = LimitOf(container, kGpus).value_or(0);
  const std::optional<std::int64_t> memory = LimitOf(container, kMemory);
  const std::int64_t compute = LimitOf(container, kCompute).value_or(0);

  const bool has_other = other.request.has_value();
  ContainerRequest request = other.request.value_or(ContainerRequest{});
  Flaw flaw = std::move(other.flaw);
  if (gpus > 0) request.devices[kGpus] = gpus;
  request.compute = std::min<std::int64_t>(std::max(request.compute, compute), 100);
  if (!has_other) request.cards = static_cast<std::size_t>(std::max<std::int64_t>(gpus, 1));

  if (has_other && memory.value_or(0) > 0) {
    request.memory = {};
    flaw = request.plain_nvidia
               ? Flaw(fmt::format("asks for {} beside {}, which means whole cards", hami::kCards, kMemory),
                      fmt::format("write {} in its place", kGpus))
               : Flaw(fmt::format("gives its GPU memory twice, as {} and in another spelling", kMemory),
                      "keep one");
  } else if (!has_other && memory && Bytes(*memory) < MiB(1)) {
    flaw = TooLittleMemory(*memory);
  } else if (!has_other && memory) {
    request.memory = {.kind = Amount::Kind::kBytes, .value = *memory};
  }
  if (compute > 100) flaw = FlawOfPercentage(kCompute, compute);
  request.plain_nvidia = false;
  return {.request = std::move(request), .flaw = std::move(flaw)};
}

TextMap Variables(const ContainerRequest& container, const std::vector<Card>& cards, Units units) {
  std::vector<std::string> shares;
  shares.reserve(cards.size());
  for (const Card& card : cards) {
    shares.push_back(std::to_string(Resolve(container.memory, card.size, units).count()));
  }
  TextMap variables = {{kMemoryVariable, Join(shares, ",")}};
  if (container.compute > 0) variables["GPUSLICE_COMPUTE_PERCENT"] = std::to_string(container.compute);
  return variables;
}

}  // namespace gpuslice::native

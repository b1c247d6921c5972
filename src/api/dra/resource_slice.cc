#include "api/dra/resource_slice.h"

#include <fmt/format.h>

#include "api/dra/names.h"
#include "api/fields/fields.h"
#include "base/text.h"

namespace gpuslice::dra {
namespace {

// These three are Kubernetes' limits.
constexpr int kMostCardsOfClaim = 32;
constexpr std::size_t kMostDevicesOfSlice = 128;
constexpr std::size_t kLongestAttribute = 64;

JsonObject TextAttribute(const std::string& text) { return {{"string", text.substr(0, kLongestAttribute)}}; }

JsonObject CapacityOf(const std::string& all, const std::string& by_default, JsonObject range) {
  return {{"value", all},
          {"requestPolicy", JsonObject{{"default", by_default}, {"validRange", std::move(range)}}}};
}

// With no step, a claim gets its memory to the byte.
JsonObject DeviceOf(const Card& card) {
  const std::string size = ToQuantity(card.size);
  return {
      {"name", DeviceNameOf(card.id)},
      {"allowMultipleAllocations", true},
      {"attributes", JsonObject{{kModel, TextAttribute(card.model)}, {kUuid, TextAttribute(card.id)}}},
      {"capacity", JsonObject{{kMemory, CapacityOf(size, size, JsonObject{{"min", "1Mi"}})},
                              {kCompute, CapacityOf("100", "0", JsonObject{{"min", "0"}, {"step", "1"}})}}}};
}

JsonObject Placeholder(int number) {
  const JsonObject plenty = {{"value", "1Pi"}};
  return {{"name", fmt::format("placeholder-{}", number)},
          {"capacity", JsonObject{{kMemory, plenty}, {kCompute, plenty}}}};
}

}  // namespace

JsonObject SliceSpecOf(const Node& node, bool with_placeholders) {
  JsonArray devices;
  for (int number = 0; with_placeholders && number < kMostCardsOfClaim; ++number)
    devices.emplace_back(Placeholder(number));
  for (const Card& card : node.cards) {
    if (TakesPods(card) && card.mig.kind != Mig::Kind::kOnDemand && devices.size() < kMostDevicesOfSlice)
      devices.emplace_back(DeviceOf(card));
  }
  return {{"driver", kDriver},
          {"nodeName", node.name},
          {"pool", JsonObject{{"name", node.name}, {"resourceSliceCount", 1}}},
          {"devices", std::move(devices)}};
}

bool AllowsSharing(const Json& slice) {
  return std::ranges::all_of(ItemsOf(At(slice, "spec", "devices")), [](const Json& device) {
    return At(device, "attributes").is_null() || At(device, "allowMultipleAllocations") == true;
  });
}

}  // namespace gpuslice::dra

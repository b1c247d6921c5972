#include "dialect/node.h"

#include "dialect/gpushare.h"
#include "dialect/native.h"
#include "dialect/records.h"

namespace gpuslice {
namespace {

std::string InternalAddress(const Json& node) {
  for (const Json& address : ItemsOf(At(node, "status", "addresses"))) {
    if (TextAt(address, "type") == "InternalIP") return TextAt(address, "address");
  }
  return "";
}

std::map<std::string, std::int64_t> StatusResources(const Node& node) {
  // Zeroing them for a driver that is briefly away would fail running pods at the next kubelet restart.
  if (!node.fault.empty()) return {};
  Bytes memory;
  for (const Card& card : node.cards) memory += card.size;
  const std::int64_t cards = std::ssize(node.cards);
  return {{gpushare::kCount, cards}, {native::kMemory, memory.count()}, {native::kCompute, 100 * cards}};
}

// `kubectl describe node` shows what was written, and 32Gi reads better than 34359738368.
std::string ToQuantity(std::int64_t amount) {
  const bool whole_mebibytes = amount > 0 && amount % MiB(1).count() == 0;
  return whole_mebibytes ? std::to_string(amount / MiB(1).count()) + "Mi" : std::to_string(amount);
}

}  // namespace

Node ReadNode(const Json& node) {
  Node read{.name = TextAt(node, "metadata", "name"), .address = InternalAddress(node)};
  for (const char* resource : {gpushare::kMemory, native::kGpus}) {
    if (QuantityAt(At(node, "status", "allocatable"), resource) > 0) read.offered.insert(resource);
  }
  if (const auto record = AnnotationOf(node, kCardsAnnotation)) {
    read.has_agent = true;
    ReadCardsRecord(*record, read);
  } else {
    gpushare::ReadCards(At(node, "status", "capacity"), read);
  }
  return read;
}

std::optional<Json> PublishingPatch(const Json& current, const Node& node) {
  const std::string record = WriteCardsRecord(node);
  bool published = AnnotationOf(current, kCardsAnnotation) == record;
  JsonObject resources;
  for (const auto& [name, amount] : StatusResources(node)) {
    resources[name] = ToQuantity(amount);
    for (const char* list : {"capacity", "allocatable"}) {
      published = published && QuantityAt(At(current, "status", list), name) == amount;
    }
  }
  if (published) return std::nullopt;
  return JsonObject{{"metadata", JsonObject{{"annotations", ToJson({{kCardsAnnotation, record}})}}},
                    {"status", JsonObject{{"capacity", resources}, {"allocatable", resources}}}};
}

}  // namespace gpuslice

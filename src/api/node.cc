#include "api/node.h"

#include <array>

#include "api/autoscaling.h"
#include "api/card_list.h"
#include "api/compat/gpushare.h"
#include "api/compat/hami.h"
#include "api/compat/volcano.h"
#include "api/compat/volcano_vgpu.h"
#include "api/fields/host.h"
#include "api/fields/node_rules.h"
#include "api/mobility.h"
#include "api/native.h"
#include "api/records.h"
#include "base/text.h"

namespace gpuslice {
namespace {

std::string InternalAddress(const Json& node) {
  for (const Json& address : ItemsOf(At(node, "status", "addresses"))) {
    if (TextAt(address, "type") == "InternalIP") return TextAt(address, "address");
  }
  return "";
}

// Our record stays on a node after the agent has left. The kubelet then shows none of our devices.
bool HasGoneBackToGpushare(const Node& recorded, const Json& allocatable) {
  return QuantityAt(allocatable, native::kGpus) == 0 && QuantityAt(allocatable, gpushare::kMemory) > 0 &&
         !recorded.status_only.contains(gpushare::kMemory);
}

std::string QuantityOf(const std::string& resource, std::int64_t amount) {
  return resource == native::kMemory ? ToQuantity(Bytes(amount)) : std::to_string(amount);
}

// Null for each resource and annotation that `before` showed for a spelling that `now` lacks.
void RemoveSpellingsThatAreOff(Node before, const Node& now, JsonObject& resources, JsonObject& annotations) {
  std::erase_if(before.spellings, [&](Spelling spelling) { return now.spellings.contains(spelling); });
  for (const auto& [name, amount] : StatusResourcesOf(before)) resources[name] = nullptr;
  for (const DeviceResource& resource : DeviceResourcesOf(before)) {
    if (before.status_only.contains(resource.name)) resources[resource.name] = nullptr;
  }
  if (before.spellings.contains(Spelling::kVolcano)) annotations[volcano::kUnhealthy] = nullptr;
  if (before.spellings.contains(Spelling::kVolcanoVgpu)) {
    annotations[volcano_vgpu::kRegister] = annotations[volcano_vgpu::kHandshake] = nullptr;
  }
}

void AddVolcanoRecords(const Publication& wanted, JsonObject& annotations) {
  Node node = wanted.node;
  // Volcano's scheduler knows only the health of single cards.
  for (Card& card : node.cards) card.healthy = card.healthy && node.fault.empty();
  if (node.spellings.contains(Spelling::kVolcano)) {
    const std::string indexes = volcano::UnhealthyIndexes(node);
    annotations[volcano::kUnhealthy] = indexes.empty() ? Json() : Json(indexes);
  }
  if (node.spellings.contains(Spelling::kVolcanoVgpu)) {
    // Volcano 1.12 and older ignore the node's amounts, and would send pods that the kubelet fails.
    const bool lacks_an_amount = std::ranges::any_of(
        std::array{volcano_vgpu::kMemory, volcano_vgpu::kCores},
        [&](const char* name) { return node.status_only.contains(name) && !wanted.unlisted.contains(name); });
    annotations[volcano_vgpu::kRegister] =
        lacks_an_amount ? Json() : Json(volcano_vgpu::Registration(node, wanted.sharers_per_card));
  }
}

// None if the node's cordons show the cards with grown pods already.
std::optional<Json> CordonsWithGrownCards(const Json& current, const Node& wanted) {
  CordonList list = ReadCordonList(AnnotationOf(current, kCordonAnnotations.front()).value_or(""));
  const std::vector<std::string> shown = std::exchange(list.grown, {});
  for (const Card& card : wanted.cards) {
    if (card.grown != Share()) list.grown.push_back(card.id);
  }
  if (list.grown == shown) return std::nullopt;
  const std::string text = WriteCordonList(list);
  return text.empty() ? Json() : Json(text);
}

}  // namespace

Node ReadNode(const Json& node) {
  const Json& allocatable = At(node, "status", "allocatable");
  Node read;
  if (const auto record = AnnotationOf(node, kCardsAnnotation)) {
    read.has_agent = true;
    ReadCardsRecord(*record, read);
  }
  if (!read.has_agent || HasGoneBackToGpushare(read, allocatable)) {
    read = {};
    gpushare::ReadCards(At(node, "status", "capacity"), read);
    // The kubelet keeps the capacity of a plugin that has left for five minutes.
    if (QuantityAt(allocatable, gpushare::kMemory) == 0) read.fault = {};
  }
  read.name = TextAt(node, "metadata", "name");
  read.allocatable = HostIn(allocatable);
  read.address = InternalAddress(node);
  read.cordoned = IsCordoned(node);
  read.forbids_disruption = AnnotationOf(node, kDoNotDisruptAnnotation) == "true" &&
                            !ReadGuard(node).ours.contains(kDoNotDisruptAnnotation);
  for (const DeviceResource& resource : DeviceResourcesOf(read)) {
    const std::int64_t amount = QuantityAt(allocatable, resource.name).value_or(0);
    // Less than all is left from when it was devices, and is for the pods that hold those.
    const bool is_leftover = read.status_only.contains(resource.name) && amount < resource.CountOn(read);
    if (amount > 0 && !is_leftover && !read.agent_is_away) read.offered[resource.name] = amount;
  }
  if (!read.spellings.contains(Spelling::kHami) && QuantityAt(allocatable, hami::kCards) > 0) {
    read.has_hami_plugin = AnnotationOf(node, hami::kRegister).has_value();
    read.has_nvidia_plugin = !read.has_hami_plugin;
  }
  for (const char* annotation : kCordonAnnotations) Cordon(read, AnnotationOf(node, annotation).value_or(""));
  if (const auto text = AnnotationOf(node, kCordonReasonsAnnotation)) {
    const Json reasons = ParseJson(*text).value_or(nullptr);
    for (Card& card : read.cards) {
      if (card.cordoned)
        card.cordon_reason = Printable(Shorten(TextAt(reasons, card.id), kLongestCordonReason));
    }
  }
  return read;
}

std::optional<Json> PublishingPatch(const Json& current, const Publication& wanted) {
  JsonObject annotations = {{kCardsAnnotation, WriteCardsRecord(wanted.node)}};
  JsonObject resources;
  JsonObject metadata;
  // Zeroing resources for a driver that is briefly away would fail running pods at the next kubelet restart.
  if (!wanted.node.cards.empty()) {
    Node before{.spellings = {}};
    if (const auto record = AnnotationOf(current, kCardsAnnotation)) {
      before = {};
      ReadCardsRecord(*record, before);
    }
    RemoveSpellingsThatAreOff(std::move(before), wanted.node, resources, annotations);
    Counts amounts = StatusResourcesOf(wanted.node);
    amounts.insert(wanted.unlisted.begin(), wanted.unlisted.end());
    for (const auto& [name, amount] : amounts) resources[name] = QuantityOf(name, amount);
    AddVolcanoRecords(wanted, annotations);
    if (const std::optional<Json> cordons = CordonsWithGrownCards(current, wanted.node)) {
      annotations[kCordonAnnotations.front()] = *cordons;
      metadata["resourceVersion"] = At(current, "metadata", "resourceVersion");  // Operators write that too.
    }
  }
  const Json status = JsonObject{{"capacity", resources}, {"allocatable", resources}};
  const auto shows_annotation = [&](const auto& entry) {
    return At(current, "metadata", "annotations", entry.key()) == entry.value();
  };
  const auto shows_resource = [&](const auto& entry) {
    const auto amount = QuantityAt(At(status, "capacity"), entry.key());
    return QuantityAt(At(current, "status", "capacity"), entry.key()) == amount &&
           QuantityAt(At(current, "status", "allocatable"), entry.key()) == amount;
  };
  if (std::ranges::all_of(annotations, shows_annotation) && std::ranges::all_of(resources, shows_resource))
    return std::nullopt;
  metadata["annotations"] = annotations;
  return JsonObject{{"metadata", metadata}, {"status", status}};
}

}  // namespace gpuslice

#include "simulation/objects.h"

#include <fmt/format.h>

namespace gpuslice::simulation {
namespace {

int PeakOfSome(const Shape& shape, const std::function<bool(std::size_t)>& counts) {
  int init = 0;
  int apps = 0;
  for (std::size_t position = 0; position < shape.gibibytes.size(); ++position) {
    if (counts(position)) (IsInit(shape, position) ? init : apps) += shape.gibibytes[position];
  }
  return std::max(init, apps);
}

JsonObject ContainerJson(const Shape& shape, std::size_t position) {
  JsonObject limits;
  for (const auto& [resource, count] : DevicesOf(shape, position)) limits[resource] = std::to_string(count);
  JsonArray claims;
  if (shape.has_claim) claims.emplace_back(JsonObject{{"name", ContainerName(position)}});
  if (!shape.asks_gpushare && !shape.has_claim)
    limits["gpuslice.io/memory"] = fmt::format("{}Gi", shape.gibibytes[position]);
  if (position + 1 == shape.gibibytes.size()) limits["cpu"] = std::to_string(shape.cores);
  return {{"name", ContainerName(position)},
          {"resources", JsonObject{{"limits", limits}, {"claims", claims}}}};
}

}  // namespace

Counts DevicesOf(const Shape& shape, std::size_t position) {
  Counts devices;
  if (shape.asks_gpushare) devices[kGpushareMemory] = shape.gibibytes[position];
  if (shape.asks_ours) devices[kGpus] = shape.cards;
  return devices;
}

int PeakOf(const Shape& shape) {
  return PeakOfSome(shape, [](std::size_t) { return true; });
}

void AddUse(Gibibytes& used, const Shape& shape, const Cards& cards) {
  std::set<std::string> all;
  for (const auto& [container, ids] : cards) all.insert(ids.begin(), ids.end());
  for (const std::string& id : all) {
    if (const std::size_t slash = id.find('/'); slash != std::string::npos) {
      const int first = std::stoi(id.substr(id.find('@') + 1));
      for (int slice = first; slice < first + std::stoi(id.substr(slash + 1)); ++slice) {
        used[id.substr(0, slash)] += kSliceGibibytes;
        used[SliceKey(id.substr(0, slash), slice)] += kSliceGibibytes;
      }
      continue;
    }
    used[id] += PeakOfSome(shape, [&](std::size_t position) {
      const auto ids = cards.find(ContainerName(position));
      return ids != cards.end() && ids->second.contains(id);
    });
  }
}

int CopiesThatFit(const Shape& shape, const std::string& card, int size, Gibibytes& used) {
  if (IsOnDemand(card) != shape.is_isolated) return 0;
  const int by_memory = std::max(size - used[card], 0) / PeakOf(shape);
  if (!shape.is_isolated) return by_memory;
  const int slices = PeakOf(shape) / kSliceGibibytes;
  int copies = 0;
  for (int first = 0; first + slices <= size / kSliceGibibytes; first += slices) {
    const auto is_free = [&](int slice) { return used[SliceKey(card, slice)] == 0; };
    copies += std::ranges::all_of(std::views::iota(first, first + slices), is_free) ? 1 : 0;
  }
  return std::min(copies, by_memory);
}

bool Fits(const Shape& shape, const Gibibytes& sizes, Gibibytes used) {
  return std::ranges::count_if(sizes, [&](const auto& card) {
           return CopiesThatFit(shape, card.first, card.second, used) > 0;
         }) >= shape.cards;
}

Shape Wished(const ApiPod& pod) {
  Shape shape = pod.shape;
  const std::string wish = ValueOf(pod.annotations, kResize);
  if (!wish.empty()) shape.gibibytes.back() = std::stoi(wish.substr(wish.find('=') + 1));
  return shape;
}

std::string JsonOf(const ApiPod& pod, std::size_t version) {
  std::string init;
  std::string apps;
  for (std::size_t position = 0; position < pod.shape.gibibytes.size(); ++position) {
    std::string& list = IsInit(pod.shape, position) ? init : apps;
    list += (list.empty() ? "" : ",") + ToText(ContainerJson(pod.shape, position));
  }
  JsonObject labels;
  if (!pod.shape.gang.empty()) labels["gpuslice.io/group"] = pod.shape.gang;
  const std::string unschedulable =
      fmt::format(R"({{"type":"PodScheduled","status":"False","reason":"Unschedulable","message":"{}"}})",
                  pod.lacks_devices ? "0/2 nodes are available: 1 cannot allocate all claims." : "");
  const std::string owners =
      pod.shape.controller.empty()
          ? ""
          : fmt::format(R"("ownerReferences":[{{"controller":true,"uid":"{}"}}],)", pod.shape.controller);
  const std::string claim =
      fmt::format(R"({{"name":"{}","resourceClaimName":"{}"}})", ContainerName(0), pod.uid);
  return fmt::format(
      R"({{"metadata":{{"namespace":"{}","name":"{}","uid":"{}","resourceVersion":"{}",{}{}"labels":{},"annotations":{}}},)"
      R"("spec":{{"nodeName":"{}","priority":{},"initContainers":[{}],"containers":[{}],"resourceClaims":[{}]}},)"
      R"("status":{{"phase":"{}","conditions":[{}]}}}})",
      pod.shape.team, pod.name, pod.uid, version,
      (pod.shape.has_fixed_name ? "" : R"("generateName":"w",)") + owners,
      pod.is_deleting ? R"("deletionTimestamp":"2026-01-01T00:00:00Z",)" : "", ToText(labels),
      ToText(ToJson(pod.annotations)), pod.node, pod.shape.priority, init, apps,
      pod.shape.has_claim ? claim : "", pod.phase, pod.is_unschedulable ? unschedulable : "");
}

std::string JsonOf(const std::string& team, const TeamQuota& quota) {
  return fmt::format(
      R"({{"metadata":{{"namespace":"{0}","name":"gpus","uid":"{0}","resourceVersion":"1",)"
      R"("annotations":{{"gpuslice.io/borrow-limit":"{1}Gi"}}}},"spec":{{"hard":{{"limits.gpuslice.io/memory":"{2}Gi"}}}}}})",
      team, quota.borrow_limit, quota.figure);
}

std::string JsonOf(const ApiClaim& claim) {
  const std::string amounts = fmt::format(R"({{"memory":"{}Gi"}})", claim.shape.gibibytes.front());
  std::string results;
  for (const std::string& card : claim.cards) {
    results += fmt::format(
        R"({}{{"request":"gpu","driver":"gpuslice.io","pool":"{}","device":"gpu{}","consumedCapacity":{}}})",
        results.empty() ? "" : ",", claim.node, card.substr(3), amounts);
  }
  return fmt::format(
      R"({{"metadata":{{"namespace":"{0}","name":"{1}","uid":"claim-{1}","resourceVersion":"{2}"}},"spec":{{"devices":{{"requests":[)"
      R"({{"name":"gpu","exactly":{{"deviceClassName":"gpuslice.io","count":{3},"capacity":{{"requests":{4}}}}}}}]}}}},)"
      R"("status":{{"allocation":{5},"reservedFor":[{6}]}}}})",
      claim.shape.team, claim.name, claim.version, claim.shape.cards, amounts,
      claim.node.empty() ? "null" : fmt::format(R"({{"devices":{{"results":[{}]}}}})", results),
      claim.is_reserved ? fmt::format(R"({{"uid":"{}"}})", claim.name) : "");
}

Cards RecordIn(const TextMap& annotations) {
  const Json record = ParseJson(ValueOf(annotations, "gpuslice.io/placement")).value_or(nullptr);
  Cards cards;
  for (const auto& container : MembersOf(At(record, "containers"))) {
    for (const Json& id : ItemsOf(container.value())) cards[container.key()].emplace(TextOf(id));
  }
  return cards;
}

std::string ToString(const Cards& cards) {
  std::string text;
  for (const auto& [container, ids] : cards) {
    for (const std::string& id : ids) text += fmt::format(" {}:{}", container, id);
  }
  return text;
}

}  // namespace gpuslice::simulation

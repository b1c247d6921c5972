#include "api/dra/claim.h"

#include <fmt/format.h>

#include "api/dra/names.h"
#include "api/dra/references.h"
#include "api/dra/selectors.h"
#include "api/fields/fields.h"
#include "base/text.h"

namespace gpuslice::dra {
namespace {

std::string Qualified(const char* attribute) { return fmt::format("{}/{}", kDriver, attribute); }

// Continues "request NAME ...".
Flaw FlawOfAmounts(const Json& amounts) {
  for (const auto& amount : MembersOf(amounts)) {
    if (amount.key() == kMemory || amount.key() == kCompute) continue;
    return Flaw(fmt::format("asks for the capacity {}, which cards do not have",
                            Printable(Shorten(amount.key(), 100))),
                fmt::format("write {} or {}", kMemory, kCompute));
  }
  if (const auto bytes = QuantityAt(amounts, kMemory); bytes && Bytes(*bytes) < MiB(1)) {
    return Flaw(fmt::format("asks for {} bytes of memory", *bytes),
                "give an amount with its unit, such as 4Gi, or leave memory out for a whole card");
  }
  return FlawOfPercentage(kCompute, QuantityAt(amounts, kCompute).value_or(0));
}

Flaw FlawOfAlternative(const Json& asked) {
  if (At(asked, "adminAccess") == true)
    return Flaw("asks for adminAccess, which gpuslice does not give", "remove that line");
  if (TextOf(At(asked, "allocationMode")) == "All")
    return Flaw("has allocationMode: All, which gpuslice does not support", "give a count instead");
  return FlawOfAmounts(At(asked, "capacity", "requests"));
}

void NoteFlaw(const std::string& request, const Flaw& flaw, Claim& claim) {
  if (flaw.empty() || !claim.flaw.empty()) return;
  claim.flaw =
      Flaw(fmt::format("request {} of its claim {}", Printable(Shorten(request, 130)), flaw.advice().cause),
           flaw.advice().remedy);
}

ClaimAlternative ReadAlternative(const std::string& name, const Json& asked, Claim& claim) {
  const Json& amounts = At(asked, "capacity", "requests");
  ClaimAlternative read{.name = name,
                        .cards = static_cast<std::size_t>(std::clamp<std::int64_t>(
                            IntegerOf(At(asked, "count")).value_or(1), 1, Node::kMostCards + 1)),
                        .compute = std::min<std::int64_t>(QuantityAt(amounts, kCompute).value_or(0), 100)};
  if (const auto bytes = QuantityAt(amounts, kMemory))
    read.memory = {.kind = Amount::Kind::kBytes, .value = *bytes};
  for (const Json& selector : ItemsOf(At(asked, "selectors"))) {
    const std::string_view expression = TextOf(At(selector, "cel", "expression"));
    if (std::optional<Selector> known = ReadSelector(expression)) {
      read.selectors.push_back(std::move(*known));
      continue;
    }
    read.is_opaque = true;
    claim.is_movable = claim.is_movable && !expression.contains(kUuid);
  }
  // Another class has selectors that are not in the claim, and a toleration is for a taint that we do not
  // see.
  if (TextOf(At(asked, "deviceClassName")) != kDriver || !ItemsOf(At(asked, "tolerations")).empty())
    claim.is_movable = false;
  NoteFlaw(name, FlawOfAlternative(asked), claim);
  return read;
}

void ReadRequest(const Json& request, Claim& claim) {
  const std::string name = TextAt(request, "name");
  std::vector<std::pair<std::string, const Json*>> all;
  if (At(request, "exactly").is_object()) all.emplace_back(name, &At(request, "exactly"));
  for (const Json& entry : ItemsOf(At(request, "firstAvailable")))
    all.emplace_back(name + "/" + TextAt(entry, "name"), &entry);
  ClaimRequest ours;
  for (const auto& [full_name, asked] : all) {
    if (TextOf(At(*asked, "deviceClassName")) == kDriver ||
        std::ranges::contains(claim.allocation, full_name, &ClaimedCard::request))
      ours.push_back(ReadAlternative(full_name, *asked, claim));
  }
  // While the allocation is cleared, kube-scheduler could give another driver's device away.
  if (ours.size() < all.size()) claim.is_movable = false;
  if (ours.empty()) return;
  if (ours.size() < all.size()) {
    NoteFlaw(name,
             Flaw("lists other DeviceClasses beside gpuslice.io, which gpuslice does not support",
                  "keep one class in its firstAvailable"),
             claim);
  }
  claim.requests.push_back(std::move(ours));
}

void ReadConstraint(const Json& constraint, Claim& claim) {
  const std::size_t named = ItemsOf(At(constraint, "requests")).size();
  // The cards of one request are distinct in any case.
  if (TextAt(constraint, "distinctAttribute") == Qualified(kUuid) &&
      (named == 1 || claim.requests.size() == 1))
    return;
  if (TextAt(constraint, "matchAttribute") != Qualified(kModel)) claim.is_movable = false;
  for (ClaimAlternative& alternative : claim.requests | std::views::join) alternative.is_opaque = true;
}

void ReadSpec(const Json& spec, Claim& claim) {
  for (const Json& request : ItemsOf(At(spec, "devices", "requests"))) ReadRequest(request, claim);
  for (const Json& constraint : ItemsOf(At(spec, "devices", "constraints")))
    ReadConstraint(constraint, claim);
  for (const Json& config : ItemsOf(At(spec, "devices", "config"))) {
    if (TextOf(At(config, "opaque", "driver")) != kDriver) continue;
    claim.flaw = claim.flaw.Or(Flaw("its claim has parameters for the driver gpuslice.io, which takes none",
                                    "remove them, and use the pod's annotations"));
  }
}

void ReadStatus(const Json& status, Claim& claim) {
  for (const Json& result : ItemsOf(At(status, "allocation", "devices", "results"))) {
    if (TextOf(At(result, "driver")) != kDriver) continue;
    const Json& amounts = At(result, "consumedCapacity");
    claim.node = TextAt(result, "pool");
    // Without the feature gate an allocation has no amounts. It must then not count as nothing.
    claim.allocation.push_back(
        {.request = TextAt(result, "request"),
         .card = UuidOf(TextOf(At(result, "device"))),
         .share = {.memory = Bytes(QuantityAt(amounts, kMemory).value_or(Bytes::kMost)),
                   .compute = std::min<std::int64_t>(QuantityAt(amounts, kCompute).value_or(0), 100)}});
  }
  for (const Json& consumer : ItemsOf(At(status, "reservedFor")))
    claim.reserved_for.push_back(TextAt(consumer, "uid"));
}

// None if Kubernetes has found that the pod needs no such claim.
std::optional<std::string> ClaimNamedBy(const Reference& reference, const Json& pod) {
  if (!reference.is_template) return reference.name;
  for (const Json& made : ItemsOf(At(pod, "status", "resourceClaimStatuses"))) {
    if (TextOf(At(made, "name")) != reference.entry) continue;
    return At(made, "resourceClaimName").is_string() ? std::optional(TextAt(made, "resourceClaimName"))
                                                     : std::nullopt;
  }
  return "";
}

JsonObject AmountsOf(std::optional<Bytes> memory, std::int64_t compute) {
  JsonObject amounts = {{kCompute, std::to_string(compute)}};
  if (memory) amounts[kMemory] = ToQuantity(*memory);
  return amounts;
}

}  // namespace

Claim ReadClaim(const Json& claim) {
  Claim read{.uid = TextAt(claim, "metadata", "uid"),
             .ns = TextAt(claim, "metadata", "namespace"),
             .name = TextAt(claim, "metadata", "name"),
             .revision = static_cast<std::uint64_t>(
                 ParseInteger(TextOf(At(claim, "metadata", "resourceVersion"))).value_or(0))};
  ReadStatus(At(claim, "status"), read);
  ReadSpec(At(claim, "spec"), read);
  return read;
}

Claim ReadClaimTemplate(const Json& claim_template) {
  Claim read{.ns = TextAt(claim_template, "metadata", "namespace"),
             .name = TextAt(claim_template, "metadata", "name")};
  ReadSpec(At(claim_template, "spec", "spec"), read);
  return read;
}

std::vector<PodClaim> ReadPodClaims(const Json& pod) {
  std::vector<PodClaim> entries;
  for (const Reference& reference : ReferencesOf(pod)) {
    if (std::optional<std::string> claim = ClaimNamedBy(reference, pod))
      entries.push_back({.name = reference.entry, .claim = std::move(*claim)});
  }
  if (entries.empty()) return entries;
  std::size_t slot = 0;
  for (const Json* container : ContainersOf(pod)) {
    for (const Json& use : ItemsOf(At(*container, "resources", "claims"))) {
      const auto entry = std::ranges::find(entries, TextOf(At(use, "name")), &PodClaim::name);
      if (entry == entries.end()) continue;
      entry->users.push_back(
          {.slot = slot, .container = TextAt(*container, "name"), .request = TextAt(use, "request")});
    }
    ++slot;
  }
  return entries;
}

Json WithoutAllocation(const Json& claim) {
  Json cleared = claim;
  cleared.set_at_pointer("/status", JsonObject());
  return cleared;
}

Json WithAllocation(const Json& claim, const std::vector<ClaimedCard>& cards, const std::string& version) {
  const std::string uid = TextAt(claim, "metadata", "uid");
  const std::string node = ReadClaim(claim).node;
  JsonArray results;
  for (const ClaimedCard& card : cards) {
    // It must be a UUID that no other share of the card has.
    const std::string share_id = fmt::format("{:.34}{:02x}", uid, results.size());
    results.push_back(JsonObject{{"request", card.request},
                                 {"driver", kDriver},
                                 {"pool", node},
                                 {"device", DeviceNameOf(card.card)},
                                 {"shareID", share_id},
                                 {"consumedCapacity", AmountsOf(card.share.memory, card.share.compute)}});
  }
  Json moved = claim;
  moved.set_at_pointer("/status/allocation/devices/results", results);
  moved.set_at_pointer("/metadata/resourceVersion", Json(version));
  return moved;
}

Json ConvertedClaim(const Pod& pod, const PodClaim& entry) {
  const ContainerRequest& asked = entry.options;
  const std::optional<Bytes> memory =
      IsFraction(asked.memory) ? std::nullopt : std::optional(Bytes(asked.memory.value));
  const JsonObject exactly = {{"deviceClassName", kDriver},
                              {"count", asked.cards},
                              {"capacity", JsonObject{{"requests", AmountsOf(memory, asked.compute)}}}};
  JsonObject devices;
  devices["requests"].emplace_array().emplace_back(JsonObject{{"name", "gpu"}, {"exactly", exactly}});
  if (asked.cards > 1)
    devices["constraints"].emplace_array().emplace_back(JsonObject{{"distinctAttribute", Qualified(kUuid)}});
  JsonObject metadata = {{"namespace", pod.ns}, {"name", entry.claim}};
  metadata["ownerReferences"].emplace_array().emplace_back(JsonObject{
      {"apiVersion", "v1"}, {"kind", "Pod"}, {"name", pod.name}, {"uid", pod.uid}, {"controller", true}});
  return JsonObject{{"apiVersion", "resource.k8s.io/v1"},
                    {"kind", "ResourceClaim"},
                    {"metadata", metadata},
                    {"spec", JsonObject{{"devices", devices}}}};
}

}  // namespace gpuslice::dra

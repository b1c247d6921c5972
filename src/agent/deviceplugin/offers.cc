#include "agent/deviceplugin/offers.h"

#include <fmt/format.h>

namespace gpuslice::agent {
namespace {

std::string ShortId(const Card& /*card*/, std::int64_t /*n*/, std::size_t serial) {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_";
  std::string id(1, kDigits[serial % kDigits.size()]);
  while ((serial /= kDigits.size()) > 0) id += kDigits[serial % kDigits.size()];
  return id;
}

// Up to `amount` IDs, or as many as fit one message: first those that pods hold, then new ones.
void ListIds(const DeviceResource& resource, const Node& node, std::size_t amount,
             const std::set<std::string>& held, DeviceList& ids) {
  ids.Clear();
  const auto add = [&](const std::string& id) { return ids.size() < amount && ids.Add(id); };
  if (!std::ranges::all_of(held, add)) return;
  std::size_t serial = 0;
  for (const Card& card : node.cards) {
    for (std::int64_t n = 0, count = resource.count(card); n < count; ++n) {
      const std::string id = resource.id(card, n, serial++);
      if (!held.contains(id) && !add(id)) return;
    }
  }
}

DeviceResource WithShortIds(DeviceResource resource) {
  resource.id = ShortId;
  return resource;
}

// Pods are to stay under 50 kB, and one may have two such resources beside everything else.
bool FitsPodStatus(const DeviceResource& resource, const Node& node) {
  constexpr std::int64_t kMostBytes = 16'000;
  constexpr auto kBytesAroundId = std::ssize(R"({"resourceID":"","health":"Healthy"})");
  if (!IsAmount(resource.name) || node.cards.empty()) return true;
  const Card& largest = *std::ranges::max_element(node.cards, {}, &Card::size);
  const std::int64_t all = resource.CountOn(node);
  // In the other spellings, a pod's containers share one card.
  const std::int64_t most = resource.spelling == Spelling::kVolcanoVgpu ? all : resource.count(largest);
  const std::string longest = resource.id(largest, resource.count(largest), static_cast<std::size_t>(all));
  return most * (kBytesAroundId + std::ssize(longest)) <= kMostBytes;
}

const std::set<std::string>& IdsOf(const IdsByResource& ids, const std::string& resource) {
  static const std::set<std::string> kNoIds;
  const auto found = ids.find(resource);
  return found != ids.end() ? found->second : kNoIds;
}

// A kubelet that restarts admits a running container again unchecked, but fails the pod of an init container
// whose IDs are not listed. No others are listed, because with IDs in pods' status the kubelet then goes
// through every held ID for each listed one, while it admits nothing. Past some minutes of that, none are.
DeviceList IdsForReadmission(const std::string& resource, const Recovery& recovery) {
  constexpr std::size_t kMostSteps = 1'000'000'000;
  const auto count = [](const IdsByResource& ids) {
    std::size_t all = 0;
    for (const auto& [name, some] : ids) all += some.size();
    return all;
  };
  DeviceList ids;
  if (count(recovery.held_for_init) * count(recovery.held) > kMostSteps) return ids;
  for (const std::string& id : IdsOf(recovery.held_for_init, resource)) ids.Add(id);
  return ids;
}

std::string WhyPaused(const std::string& resource) {
  return fmt::format(
      "this node takes no new pods that ask for {} until those that hold it as devices have ended, because "
      "its kubelet would copy each unit's ID into their status; wait, or drain the node",
      resource);
}

// As many of them as fit one message.
DeviceList IdsForAll(const DeviceResource& resource, const Node& node, const std::set<std::string>& held) {
  const auto amount = static_cast<std::size_t>(resource.CountOn(node));
  const DeviceResource shortened = WithShortIds(resource);
  const bool only_short_ones_fit_pods = !FitsPodStatus(resource, node) && FitsPodStatus(shortened, node);
  DeviceList ids;
  if (!only_short_ones_fit_pods) ListIds(resource, node, amount, held, ids);
  if (ids.size() < amount) ListIds(shortened, node, amount, held, ids);
  return ids;
}

}  // namespace

std::set<std::string> TooManyForPodStatus(const Node& node) {
  std::set<std::string> names;
  for (const DeviceResource& resource : DeviceResourcesOf(node)) {
    if (!FitsPodStatus(WithShortIds(resource), node)) names.insert(resource.name);
  }
  return names;
}

Offers OffersFor(const Node& node, int sharers_per_card, const Recovery& recovery, bool ids_go_in_pods) {
  using enum Oversized::Step;
  Offers offers;
  const std::set<std::string> barred = ids_go_in_pods ? TooManyForPodStatus(node) : std::set<std::string>();
  for (const DeviceResource& resource : DeviceResourcesOf(node, sharers_per_card)) {
    const std::set<std::string>& held = IdsOf(recovery.held, resource.name);
    const std::int64_t amount = resource.CountOn(node);
    const bool is_barred = barred.contains(resource.name);
    Offer offer{
        .resource = resource.name,
        .socket = resource.socket,
        .gives_cards = resource.gives_cards,
        .refusal = is_barred ? WhyPaused(resource.name) : "",
        .ids = is_barred ? IdsForReadmission(resource.name, recovery) : IdsForAll(resource, node, held)};
    if (is_barred || std::ssize(offer.ids) < amount) {
      Oversized& oversized =
          offers.oversized.emplace_back(Oversized{.resource = resource.name, .amount = amount});
      if (recovery.registered.contains(resource.name)) oversized.step = kAwaitingKubelet;
      if (held.empty()) continue;
      oversized.step = is_barred ? kPaused : kListedInPart;
    }
    offers.listed.push_back(std::move(offer));
  }
  return offers;
}

Publication PublicationOf(Node node, int sharers_per_card, const std::vector<Oversized>& oversized) {
  Publication publication{.node = std::move(node), .sharers_per_card = sharers_per_card};
  for (const auto& [resource, amount, step] : oversized) {
    if (step != Oversized::Step::kListedInPart) publication.node.status_only.insert(resource);
    if (step == Oversized::Step::kInStatus) publication.unlisted[resource] = amount;
  }
  return publication;
}

}  // namespace gpuslice::agent

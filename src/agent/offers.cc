#include "agent/offers.h"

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

}  // namespace

Offers OffersFor(const Node& node, int sharers_per_card, const Inheritance& inheritance) {
  Offers offers;
  const std::set<std::string> none;
  for (DeviceResource& resource : DeviceResourcesOf(node, sharers_per_card)) {
    const auto found = inheritance.held.find(resource.name);
    const std::set<std::string>& held = found != inheritance.held.end() ? found->second : none;
    const std::int64_t amount = resource.CountOn(node);

    DeviceList ids;
    ListIds(resource, node, static_cast<std::size_t>(amount), held, ids);
    if (std::ssize(ids) < amount) {
      resource.id = ShortId;
      ListIds(resource, node, static_cast<std::size_t>(amount), held, ids);
    }
    if (std::ssize(ids) < amount) {
      Oversized& oversized =
          offers.oversized.emplace_back(Oversized{.resource = resource.name, .amount = amount});
      if (inheritance.registered.contains(resource.name)) oversized.step = Oversized::Step::kAwaitingKubelet;
      if (held.empty()) continue;
      oversized.step = Oversized::Step::kListedInPart;
    }
    offers.listed.push_back({.resource = resource.name,
                             .socket = resource.socket,
                             .gives_cards = resource.gives_cards,
                             .ids = std::move(ids)});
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

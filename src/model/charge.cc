#include "model/charge.h"

#include "model/isolation.h"

namespace gpuslice {
namespace {

// By their positions in the request, the containers on each card, and those in each MIG instance.
struct Occupants {
  std::vector<std::vector<std::size_t>> of_cards;
  std::map<std::string, std::vector<std::size_t>> of_instances;  // By InstanceId.
};

// The charge of an instance that its card can have.
std::optional<Load> InstanceLoad(std::string_view id, const Card& card) {
  const std::optional<MigInstance> instance = ParseInstanceId(id);
  if (!instance) return std::nullopt;
  const MigProfile* profile = ProfileOf(*instance, card.mig);
  return profile != nullptr ? std::optional(LoadOf(*profile, instance->start)) : std::nullopt;
}

Card AsInstance(Card card, const MigInstance& instance) {
  const MigProfile* profile = ProfileOf(instance, card.mig);
  if (profile == nullptr) return card;
  card.size = profile->size;
  card.model += " MIG " + instance.profile;
  card.mig = {.kind = Mig::Kind::kInstance, .compute = profile->compute, .profile = instance.profile};
  return card;
}

bool IsForeign(const ContainerRequest& container, const Placement& placement, const Node& node) {
  return container.plain_nvidia && !node.spellings.contains(Spelling::kHami) &&
         !placement.cards.contains(container.name);
}

std::vector<std::size_t> OurContainers(const Request& request, const Placement& placement, const Node& node) {
  std::vector<std::size_t> ours;
  for (std::size_t position = 0; position < request.containers.size(); ++position) {
    if (!IsForeign(request.containers[position], placement, node)) ours.push_back(position);
  }
  return ours;
}

std::optional<Occupants> OccupantsOf(const Request& request, const Placement& placement, const Node& node) {
  Occupants occupants;
  occupants.of_cards.resize(node.cards.size());
  for (const std::size_t position : OurContainers(request, placement, node)) {
    const ContainerRequest& container = request.containers[position];
    const auto ids = placement.cards.find(container.name);
    if (ids == placement.cards.end() || ids->second.size() != container.cards) return std::nullopt;
    for (const std::string& id : ids->second) {
      const auto card = FindCard(node, id);
      const bool is_instance = ParseInstanceId(id).has_value();
      if (!card || (is_instance && !InstanceLoad(id, node.cards[*card]))) return std::nullopt;
      std::vector<std::size_t>& there = is_instance ? occupants.of_instances[id] : occupants.of_cards[*card];
      if (std::ranges::contains(there, position)) return std::nullopt;
      there.push_back(position);
    }
  }
  return occupants;
}

// A record that was made under another system's plugin names no UUID, and our agent may rightly correct it.
bool IsAgentsWord(const Placement& record, const Node& node) {
  const auto is_uuid = [&](const std::string& id) {
    return ParseInstanceId(id) || std::ranges::contains(node.cards, id, &Card::id);
  };
  return node.has_agent && !record.cards.empty() && std::ranges::all_of(record.cards, [&](const auto& entry) {
           return std::ranges::all_of(entry.second, is_uuid);
         });
}

}  // namespace

Placement BelievedPlacement(const Pod& pod, const Node& node) {
  if (pod.legacy && (!pod.record || !node.has_agent)) return *pod.legacy;
  return pod.record.value_or(Placement{});
}

Pod OurPartOf(Pod pod, const Node& node) {
  const Placement placement = pod.node.empty() ? Placement{} : BelievedPlacement(pod, node);
  std::erase_if(pod.request.containers,
                [&](const ContainerRequest& container) { return IsForeign(container, placement, node); });
  return pod;
}

std::optional<Placement> Locate(const Pod& pod, const Node& node) {
  const Placement believed = BelievedPlacement(pod, node);
  const auto occupants = OccupantsOf(pod.request, believed, node);
  if (!occupants) return std::nullopt;
  Placement located{.units = believed.units.value_or(node.units), .is_exclusive = believed.is_exclusive};
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    for (const std::size_t position : occupants->of_cards[card]) {
      located.cards[pod.request.containers[position].name].push_back(node.cards[card].id);
    }
  }
  for (const auto& [id, positions] : occupants->of_instances) {
    for (const std::size_t position : positions)
      located.cards[pod.request.containers[position].name].push_back(id);
  }
  return located;
}

std::vector<Card> CardsOf(const Placement& located, const std::string& container, const Node& node) {
  std::vector<Card> cards;
  for (const std::string& id : located.cards.at(container)) {
    const auto card = FindCard(node, id);
    if (!card) continue;
    const std::optional<MigInstance> instance = ParseInstanceId(id);
    cards.push_back(instance ? AsInstance(node.cards[*card], *instance) : node.cards[*card]);
  }
  return cards;
}

std::map<std::string, Share> SharesOf(const ContainerRequest& container, const Placement& located,
                                      const Node& node) {
  std::map<std::string, Share> shares;
  for (const Card& card : CardsOf(located, container.name, node)) {
    shares[card.id] +=
        {.memory = ShareOf(container, card, located, node), .compute = ComputeOf(container, card)};
  }
  return shares;
}

Request GrantedRequest(const Pod& pod, const Node& node) {
  const auto resize = node.resizes.find(pod.uid);
  return resize != node.resizes.end() ? Resized(pod.request, resize->second.granted) : pod.request;
}

Loads ChargeOf(const Pod& pod, const Node& node) {
  std::optional<Request> resized;
  if (const auto found = node.resizes.find(pod.uid); found != node.resizes.end()) {
    const Resize& resize = found->second;
    resized = Resized(Resized(pod.request, resize.granted),
                      pod.booked_resize == resize.ask_id ? resize.asked : Shares());
  }
  const Request& request = resized ? *resized : pod.request;
  Loads charge = ChargeOf(request, BelievedPlacement(pod, node), node);
  if (!pod.first_record || !IsAgentsWord(*pod.first_record, node)) return charge;
  const Loads first = ChargeOf(request, *pod.first_record, node);
  for (std::size_t card = 0; card < charge.size(); ++card) charge[card] = Larger(charge[card], first[card]);
  return charge;
}

Loads ChargeOf(const Request& request, const Placement& placement, const Node& node) {
  auto occupants = OccupantsOf(request, placement, node);
  if (!occupants)
    occupants.emplace().of_cards.assign(node.cards.size(), OurContainers(request, placement, node));
  Loads charge;
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    charge.push_back(PeakLoad(request, occupants->of_cards[card], node.cards[card].size,
                              placement.units.value_or(node.units), placement.is_exclusive));
  }
  for (const auto& [id, positions] : occupants->of_instances) {
    const std::size_t card = FindCard(node, id).value_or(0);
    charge[card] = charge[card] + InstanceLoad(id, node.cards[card]).value_or(Load());
    charge[card].pods = 1;
  }
  return charge;
}

Load WholePodLoad(const Pod& pod, const Node& node, Bytes card_size) {
  const Placement believed = BelievedPlacement(pod, node);
  return PeakLoad(pod.request, OurContainers(pod.request, believed, node), card_size,
                  believed.units.value_or(node.units));
}

Loads WithheldOn(const Node& node) {
  Loads loads;
  for (const Card& card : node.cards)
    loads.push_back({.memory = card.withheld, .slices = card.mig.foreign_slices});
  return loads;
}

Bytes MemoryIn(const Loads& loads) {
  Bytes all;
  for (const Load load : loads) all += load.memory;
  return all;
}

void AddTo(Loads& booked, const Loads& charge) {
  for (std::size_t card = 0; card < booked.size(); ++card) booked[card] = booked[card] + charge[card];
}

}  // namespace gpuslice

#include "agent/devices/offered_cards.h"

#include "agent/devices/card_faults.h"
#include "api/records.h"

namespace gpuslice::agent {
namespace {

// Puts each recorded MIG device that NVML no longer shows in both `cards` and `left_out`. ApplyNodeConfig
// keeps it only while it has pods.
void KeepMissingMigDevices(const Node& recorded, Node& node) {
  for (Card kept : recorded.cards) {
    if (kept.mig.kind != Mig::Kind::kDevice || FindCard(node, kept.id)) continue;
    kept.foreign = kept.withheld = {};
    SetFault(kept, {.cause = kMigDeviceIsGone});
    if (!std::ranges::contains(node.left_out, kept.id, &Card::id)) node.left_out.push_back(kept);
    node.cards.push_back(std::move(kept));
  }
}

}  // namespace

Node RecordedNode(const TextMap& annotations) {
  Node recorded;
  ReadCardsRecord(ValueOf(annotations, kCardsAnnotation), recorded);
  return recorded;
}

const Card* FindRecorded(const Node& recorded, const std::string& uuid) {
  if (const auto card = FindCard(recorded, uuid)) return &recorded.cards[*card];
  const auto left_out = std::ranges::find(recorded.left_out, uuid, &Card::id);
  return left_out != recorded.left_out.end() && !left_out->reset_id.empty() ? &*left_out : nullptr;
}

void MergeFoundCards(Discovery found, const Node& recorded, Node& node) {
  node.cards = std::move(found.cards);
  for (const Card& card : found.left_out) {
    const auto is_it = [&](const Card& was) {
      if (was.mig.kind == Mig::Kind::kDevice) return false;
      return card.id.empty() ? was.index == card.index && !FindCard(node, was.id) : was.id == card.id;
    };
    if (const auto was = std::ranges::find_if(recorded.cards, is_it); was != recorded.cards.end()) {
      Card kept = *was;
      kept.index = card.index;
      kept.foreign = kept.withheld = {};
      if (kept.healthy) kept.reset_id.clear();
      if (kept.reset_id.empty()) SetFault(kept, {.cause = card.fault, .remedy = card.remedy});
      if (!card.id.empty()) node.left_out.push_back(kept);
      node.cards.push_back(std::move(kept));
      continue;
    }
    const auto was = std::ranges::find_if(recorded.left_out, is_it);
    node.left_out.push_back(was != recorded.left_out.end() && !was->reset_id.empty() ? *was : card);
  }
  KeepMissingMigDevices(recorded, node);
  std::ranges::stable_sort(node.cards, {},
                           [](const Card& card) { return std::pair(card.index, card.mig.device); });
}

void ApplyNodeConfig(const NodeConfig& choices, const std::optional<std::set<std::string>>& busy,
                     const std::set<std::string>& with_instances, Node& node) {
  const auto is_busy = [&](const Card& card) {
    return with_instances.contains(card.id) || (busy && busy->contains(card.id));
  };
  // MergeFoundCards has put these in both lists.
  std::erase_if(node.left_out,
                [&](const Card& card) { return FindCard(node, card.id) && (!busy || is_busy(card)); });
  std::erase_if(node.cards,
                [&](const Card& card) { return std::ranges::contains(node.left_out, card.id, &Card::id); });
  std::erase_if(node.left_out, [](const Card& card) { return card.fault == kMigDeviceIsGone; });
  const auto is_excluded = [&](const Card& card) { return IsExcluded(card, choices) && !is_busy(card); };
  node.excluded_cards = static_cast<std::int64_t>(std::erase_if(node.cards, is_excluded) +
                                                  std::erase_if(node.left_out, is_excluded));
  for (Card& card : node.cards) {
    card.most_pods = choices.most_pods > 0 ? choices.most_pods : Card::kAnyNumber;
    // It was taken back while it did not answer, and would otherwise be leaving for ever.
    if (busy && !is_busy(card) && IsLeaving(card, choices)) card.mig = {};
    if (IsLeaving(card, choices)) card.most_pods = 0;
  }
}

void MergeLinks(const LinksByUuid& links, const Node& recorded, Node& node) {
  for (std::size_t b = 0; b < node.cards.size(); ++b) {
    for (std::size_t a = 0; a < b; ++a) {
      const Card& first = node.cards[a];
      const Card& second = node.cards[b];
      if (const auto found = links.find({first.id, second.id}); found != links.end())
        SetLink(node, a, b, found->second);
      if (first.healthy && second.healthy && (!links.empty() || IsMig(first) || IsMig(second))) continue;
      const std::optional<std::size_t> was_a = FindCard(recorded, first.id);
      const std::optional<std::size_t> was_b = FindCard(recorded, second.id);
      if (was_a && was_b) SetLink(node, a, b, LinkBetween(recorded, *was_a, *was_b));
    }
  }
}

}  // namespace gpuslice::agent

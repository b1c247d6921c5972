#include "cli/cordon.h"

#include <format>

#include "cli/note.h"
#include "dialect/card_list.h"
#include "dialect/node.h"

namespace gpuslice::cli {
namespace {

Result<std::vector<Card>> CardsNamed(const Node& node, const std::vector<std::string>& entries) {
  std::vector<Card> cards;
  for (const std::string& entry : entries) {
    const auto card =
        std::ranges::find_if(node.cards, [&](const Card& each) { return NamesCard(entry, each); });
    if (card == node.cards.end()) {
      return std::unexpected(
          std::format(R"({0} has no card "{1}"; kubectl gpuslice status {0} lists their indexes and UUIDs)",
                      node.name, entry));
    }
    cards.push_back(*card);
  }
  return cards;
}

// Cards are written by UUID, since an index can change with the hardware. The version makes the write fail if
// somebody else has changed the node meanwhile.
Json CordonPatch(const Json& node, const std::vector<Card>& cards, bool closes) {
  JsonObject annotations;
  for (const std::string key : kCordonAnnotations) {
    const bool is_ours = key == kCordonAnnotations.front();
    if (closes && !is_ours) continue;
    std::vector<std::string> entries = SplitWords(AnnotationOf(node, key).value_or(""));
    for (const Card& card : cards) {
      std::erase_if(entries, [&](const std::string& entry) { return NamesCard(entry, card); });
      if (closes) entries.push_back(card.id);
    }
    annotations[key] = entries.empty() ? Json() : Json(Join(entries, ","));
  }
  return JsonObject{
      {"metadata",
       {{"resourceVersion", At(node, "metadata", "resourceVersion")}, {"annotations", annotations}}}};
}

Result<std::vector<Card>> SetCordons(kube::Client& client, const std::string& name,
                                     const std::vector<std::string>& entries, bool closes) {
  for (int tries = 1;; ++tries) {
    const auto nodes = kube::ListAs<Json>(client, kube::OneNode(name), kPageTimeout, Detached);
    if (!nodes) return std::unexpected(nodes.error().message);
    if (nodes->empty()) return std::unexpected(NoSuchNode(name));
    auto cards = CardsNamed(ReadNode(nodes->front()), entries);
    if (!cards) return cards;
    const kube::Reply written = client.Do(kube::PatchNode(name, CordonPatch(nodes->front(), *cards, closes)));
    if (written) return cards;
    if (written.error().status != 409 || tries == 10) return std::unexpected(written.error().message);
  }
}

int Change(const ClusterChoice& cluster, const CordonOptions& options, const std::string& verb) {
  const std::vector<std::string> entries = SplitWords(Join(options.cards, ","));
  if (entries.empty()) {
    return RefuseSettings("kubectl gpuslice " + verb,
                          std::format("give a node and a card's index or UUID, as in {} gpu-1 0", verb));
  }
  const auto cards = Connect(cluster).and_then([&](const Connection& connection) {
    return SetCordons(*connection.client, options.node, entries, verb == "cordon");
  });
  if (!cards) return Fail(verb, cards.error());
  for (const Card& card : *cards) {
    std::cout << Printable(std::format("card {} ({}) of {} {}ed", card.index, card.id, options.node, verb))
              << '\n';
  }
  return 0;
}

}  // namespace

void AddCordonFlags(Flags& flags, CordonOptions& options) {
  flags.Text("node", options.node, "The node.");
  flags.Texts("card", options.cards, "Its index, as nvidia-smi shows it, or its UUID.");
}

int RunCordon(const ClusterChoice& cluster, const CordonOptions& options) {
  return Change(cluster, options, "cordon");
}

int RunUncordon(const ClusterChoice& cluster, const CordonOptions& options) {
  return Change(cluster, options, "uncordon");
}

}  // namespace gpuslice::cli

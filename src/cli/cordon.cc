#include "cli/cordon.h"

#include <fmt/format.h>

#include <ranges>

#include "api/card_list.h"
#include "api/node.h"
#include "cli/note.h"
#include "report/card_names.h"

namespace gpuslice::cli {
namespace {

// The annotations to write, given the node as it is.
using CordonChange = std::function<JsonObject(const Json&, const NamedCards&)>;

Result<NamedCards> CardsNamed(Node node, const std::vector<std::string>& entries) {
  std::vector<std::size_t> cards;
  for (const std::string& entry : entries) {
    const auto is_named = [&](const Card& each) { return NamesCard(entry, each); };
    if (std::ranges::any_of(node.cards, is_named)) {
      cards.append_range(std::views::iota(std::size_t{0}, node.cards.size()) |
                         std::views::filter([&](std::size_t card) { return is_named(node.cards[card]); }));
    } else if (const auto out = std::ranges::find_if(node.left_out, is_named); out != node.left_out.end()) {
      return InvalidError(
          fmt::format("{} does not offer card {}, because {}", node.name, out->index, out->fault),
          out->remedy);
    } else {
      return NotFoundError(
          fmt::format(R"({} has no card "{}")", node.name, entry),
          fmt::format("kubectl gpuslice status {} lists their indexes and UUIDs", node.name));
    }
  }
  return NamedCards{.node = std::move(node), .cards = std::move(cards)};
}

Json ListOrNull(const std::vector<std::string>& entries) {
  return entries.empty() ? Json() : Json(Join(entries, ","));
}

Json ListOrNull(const CordonList& list) { return ListOrNull(SplitWords(WriteCordonList(list))); }

CordonList ListWithout(const Json& node, const char* annotation, const NamedCards& named) {
  CordonList list = ReadCordonList(AnnotationOf(node, annotation).value_or(""));
  const std::vector<Card>& cards = named.node.cards;
  const auto is_listed = [&](const CordonList& in, std::size_t card) {
    return std::ranges::any_of(in.entries,
                               [&](const std::string& entry) { return NamesCard(entry, cards[card]); });
  };
  const CordonList before = list;
  for (const std::size_t card : named.cards)
    std::erase_if(list.entries, [&](const std::string& entry) { return NamesCard(entry, cards[card]); });
  // An entry for a card in MIG mode has closed its other devices too.
  for (std::size_t card = 0; card < cards.size(); ++card) {
    if (!std::ranges::contains(named.cards, card) && is_listed(before, card) && !is_listed(list, card))
      list.entries.push_back(cards[card].id);
  }
  return list;
}

Json ReasonsOf(const Node& node) {
  JsonObject reasons;
  for (const Card& card : node.cards) {
    if (!card.cordon_reason.empty()) reasons[card.id] = card.cordon_reason;
  }
  return reasons.empty() ? Json() : Json(ToText(reasons));
}

// Cards are written by UUID, since an index can change with the hardware. With no reason, an earlier one
// stays.
JsonObject Closing(const std::string& reason, const Json& node, const NamedCards& named) {
  CordonList list = ReadCordonList(AnnotationOf(node, kCordonAnnotations.front()).value_or(""));
  const auto positions = std::views::iota(std::size_t{0}, named.node.cards.size());
  const auto is_named = [&](std::size_t card) { return std::ranges::contains(named.cards, card); };
  // An entry that also closes other MIG devices stays as it is.
  std::erase_if(list.entries, [&](const std::string& entry) {
    auto closed = positions |
                  std::views::filter([&](std::size_t it) { return NamesCard(entry, named.node.cards[it]); });
    return !closed.empty() && std::ranges::all_of(closed, is_named);
  });
  Node after = named.node;
  for (const std::size_t card : named.cards) {
    // If all of a card's MIG devices are named, so is the card, which then stays closed when they are
    // replaced.
    const std::string& parent = PhysicalId(after.cards[card]);
    const auto is_sibling = [&](std::size_t it) { return PhysicalId(after.cards[it]) == parent; };
    const bool is_whole = std::ranges::all_of(positions | std::views::filter(is_sibling), is_named);
    const auto closes_it = [&](const std::string& entry) { return NamesCard(entry, after.cards[card]); };
    if (std::ranges::none_of(list.entries, closes_it))
      list.entries.push_back(is_whole ? parent : after.cards[card].id);
    if (!reason.empty()) after.cards[card].cordon_reason = reason;
  }
  return {{kCordonAnnotations.front(), ListOrNull(list)}, {kCordonReasonsAnnotation, ReasonsOf(after)}};
}

JsonObject Opening(const Json& node, const NamedCards& named) {
  JsonObject annotations;
  for (const char* key : kCordonAnnotations) annotations[key] = ListOrNull(ListWithout(node, key, named));
  Node after = named.node;
  // An ID that no card has any more is dropped.
  std::vector<std::string> cleared = SplitWords(AnnotationOf(node, kClearedFaultsAnnotation).value_or(""));
  std::erase_if(cleared, [&](const std::string& id) {
    return !std::ranges::contains(after.cards, id, &Card::reset_id);
  });
  for (const std::size_t position : named.cards) {
    Card& card = after.cards[position];
    card.cordon_reason.clear();
    if (!card.reset_id.empty() && !std::ranges::contains(cleared, card.reset_id))
      cleared.push_back(card.reset_id);
  }
  annotations[kCordonReasonsAnnotation] = ReasonsOf(after);
  annotations[kClearedFaultsAnnotation] = ListOrNull(cleared);
  return annotations;
}

Result<NamedCards> Annotate(kube::Client& client, const std::string& name,
                            const std::vector<std::string>& entries, const CordonChange& change) {
  for (int tries = 1;; ++tries) {
    const auto nodes = kube::ListAs<Json>(client, kube::OneNode(name), kPageTimeout, Detached);
    if (!nodes) return std::unexpected(kube::ErrorOf(nodes.error()));
    if (nodes->empty()) return NotFoundError(NoSuchNode(name));
    const Json& node = nodes->front();
    auto named = CardsNamed(ReadNode(node), entries);
    if (!named) return named;
    // The version makes the write fail if somebody else has changed the node meanwhile.
    const JsonObject metadata = {{"resourceVersion", At(node, "metadata", "resourceVersion")},
                                 {"annotations", change(node, *named)}};
    const kube::Reply written = client.Do(kube::PatchNode(name, JsonObject{{"metadata", metadata}}));
    if (written) return named;
    if (written.error().status != 409 || tries == 10) return std::unexpected(kube::ErrorOf(written.error()));
  }
}

int Change(const ClusterChoice& cluster, const CordonOptions& options, const std::string& command,
           const CordonChange& change,
           const std::function<Result<>(kube::Client&, const NamedCards&)>& next) {
  const std::vector<std::string> entries = SplitWords(Join(options.cards, ","));
  if (entries.empty()) {
    return RefuseSettings("kubectl gpuslice " + command,
                          fmt::format("give a node and a card's index or UUID, as in {} gpu-1 0", command));
  }
  if (options.reason.size() > kLongestCordonReason) {
    return RefuseSettings("kubectl gpuslice " + command,
                          fmt::format("--reason takes at most {} bytes; shorten it", kLongestCordonReason));
  }
  const Result<> done = Connect(cluster).and_then([&](const Connection& connection) {
    return Annotate(*connection.client, options.node, entries, change).and_then([&](const NamedCards& named) {
      return next(*connection.client, named);
    });
  });
  return done ? 0 : Fail(command, done.error().Text());
}

}  // namespace

void AddUncordonFlags(Flags& flags, CordonOptions& options) {
  flags.Text("node", options.node, "The node.");
  flags.Texts("card", options.cards,
              "Its index, as nvidia-smi shows it, or its UUID. 0:1 is a MIG device of card 0.");
}

void AddCordonFlags(Flags& flags, CordonOptions& options) {
  AddUncordonFlags(flags, options);
  flags.Text("--reason", options.reason, "Why the card is closed. status and doctor show it.");
}

void PrintCards(const NamedCards& named, std::string_view done) {
  for (const std::size_t position : named.cards) {
    const Card& card = named.node.cards[position];
    std::cout << Printable(fmt::format("card {} ({}) of {} {}", report::NumberOf(card), card.id,
                                       named.node.name, done))
              << '\n'
              << std::flush;
  }
}

int WithCordon(const ClusterChoice& cluster, const CordonOptions& options, const std::string& command,
               const std::function<Result<>(kube::Client&, const NamedCards&)>& next) {
  return Change(cluster, options, command, std::bind_front(Closing, std::string(Trim(options.reason))),
                [&](kube::Client& client, const NamedCards& named) {
                  PrintCards(named, "cordoned");
                  return next(client, named);
                });
}

int RunCordon(const ClusterChoice& cluster, const CordonOptions& options) {
  return WithCordon(cluster, options, "cordon", [](kube::Client&, const NamedCards&) { return Result<>(); });
}

int RunUncordon(const ClusterChoice& cluster, const CordonOptions& options) {
  return Change(cluster, options, "uncordon", Opening, [](kube::Client&, const NamedCards& named) {
    PrintCards(named, "uncordoned");
    for (const std::size_t position : named.cards) {
      const Card& card = named.node.cards[position];
      if (card.healthy) continue;
      Note(fmt::format("card {} is out of service, because {}; {}", report::NumberOf(card),
                       FirstOf({card.fault, "of a fault"}),
                       card.reset_id.empty()
                           ? "it returns when it has had no fault for a while"
                           : "it returns now on your word, so cordon it again unless you have reset it"));
    }
    return Result<>();
  });
}

}  // namespace gpuslice::cli

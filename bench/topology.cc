// Sets gpuslice's choice of linked cards, and of MIG positions, beside simpler ones. Pods come and go on a
// cluster that is nearly full, and every policy sees the same pods. docs/contributing/benchmarks.md has the
// method.
#include <fmt/format.h>

#include <random>
#include <ranges>

#include "model/builders.h"
#include "model/isolation.h"
#include "placement/fit/node_filter.h"
#include "simgpu/link_layouts.h"
#include "simgpu/mig_profiles.h"

namespace gpuslice {
namespace {

constexpr int kNodes = 16;
constexpr int kArrivals = 6000;
constexpr int kWarmUp = 1000;
constexpr double kDemand = 0.95;  // Of the cluster, on average, if no pod were refused.

struct Arrival {
  Pod pod;
  double leaves = 0;  // Time is counted in arrivals.
};

struct Kind {
  double weight = 0;
  std::size_t cards = 1;
  int gibibytes = 0;
};

using Chooser = std::optional<Pod> (*)(const Pod&, const Ledger&, const Policy&);

Node LinkedNode(const std::string& layout_name) {
  Node node = builders::NodeOf("", std::vector(8, 32));
  const simgpu::LinkLayout layout = simgpu::ParseLinkLayout(layout_name, 8).value_or(simgpu::LinkLayout());
  for (std::size_t a = 0; a < 8; ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      Link link{.nvlinks = static_cast<std::uint8_t>(layout.DirectNvlinks(a, b)),
                .pcie = PciePath::kHostBridge};
      if (layout.SharePcieSwitch(a, b)) link.pcie = PciePath::kSwitch;
      if (layout.NumaNodeOf(a) != layout.NumaNodeOf(b)) link.pcie = PciePath::kSystem;
      SetLink(node, a, b, link);
    }
  }
  return node;
}

Node MigNode() {
  Node node = builders::NodeOf("", {80, 80});
  for (Card& card : node.cards) {
    card.mig.kind = Mig::Kind::kOnDemand;
    for (const simgpu::Profile& it : simgpu::ProfilesOf("A100", card.size)) {
      if (!it.name.ends_with("gb")) continue;
      card.mig.profiles.push_back({.name = it.name,
                                   .size = it.size,
                                   .compute = static_cast<int>(100 * it.compute_slices / 7),
                                   .slices = static_cast<int>(it.memory_slices),
                                   .starts = {it.starts.begin(), it.starts.end()}});
    }
  }
  return node;
}

std::vector<Arrival> ArrivalsOf(const std::vector<Kind>& kinds, const Node& node, unsigned seed) {
  const bool is_mig = IsMig(node.cards.front());
  double total = 0;
  double mean_gibibytes = 0;
  for (const Kind& kind : kinds) {
    total += kind.weight;
    mean_gibibytes += kind.weight * static_cast<double>(kind.cards) * kind.gibibytes;
  }
  const double capacity =
      kNodes * static_cast<double>(node.cards.size()) * Mebibytes(node.cards.front().size) / 1024;
  const std::vector<double> weights(std::from_range, kinds | std::views::transform(&Kind::weight));
  std::mt19937 random(seed);
  std::discrete_distribution<std::size_t> which(weights.begin(), weights.end());
  std::exponential_distribution<double> lifetime(mean_gibibytes / total / (kDemand * capacity));
  std::vector<Arrival> arrivals;
  for (int time = 0; time < kArrivals; ++time) {
    const Kind& kind = kinds[which(random)];
    // A profile has a little less than its name says.
    Pod pod = builders::PodOf(std::to_string(time), kind.gibibytes - (is_mig ? 1 : 0));
    pod.request.containers.front().cards = kind.cards;
    pod.request.containers.front().is_isolated = pod.request.is_exclusive = is_mig;
    arrivals.push_back({.pod = std::move(pod), .leaves = time + lifetime(random)});
  }
  return arrivals;
}

std::optional<Pod> Ours(const Pod& pod, const Ledger& ledger, const Policy& policy) {
  NodeFilter filter(pod, policy);
  const NodeInfo* best = nullptr;
  double least = 0;
  for (const NodeInfo* info : ledger.NodeInfos()) {
    const std::optional<double> cost = filter.Cost(*info);
    if (!cost || (best != nullptr && *cost >= least)) continue;
    best = info;
    least = *cost;
  }
  if (best == nullptr) return std::nullopt;
  const auto fit = filter.Place(*best);
  return fit ? std::optional(PlacedOn(pod, best->node.name, fit->placement)) : std::nullopt;
}

CardList CardsWithRoom(const Pod& pod, const NodeInfo& info) {
  CardList cards;
  for (std::size_t card = 0; card < info.node.cards.size(); ++card) {
    const Load load = PeakLoad(pod.request, {0}, info.node.cards[card].size, {});
    if (HoldsBoth(info.node.cards[card], info.occupancy.booked[card], load)) cards.push_back(card);
  }
  return cards;
}

Pod OnCards(const Pod& pod, const Node& node, const CardList& cards) {
  Placement placement;
  for (const std::size_t card : cards) placement.cards["main"].push_back(node.cards[card].id);
  return PlacedOn(pod, node.name, std::move(placement));
}

std::optional<Pod> FirstFit(const Pod& pod, const Ledger& ledger, const Policy& /*policy*/) {
  for (const NodeInfo* info : ledger.NodeInfos()) {
    CardList cards = CardsWithRoom(pod, *info);
    if (cards.size() < pod.request.containers.front().cards) continue;
    cards.resize(pod.request.containers.front().cards);
    return OnCards(pod, info->node, cards);
  }
  return std::nullopt;
}

// NVIDIA's allocator scores a pair 100 for each NVLink, and 10 for each step of nearness on PCIe.
int ScoreOf(const Node& node, const CardList& set) {
  int score = 0;
  for (std::size_t a = 0; a < set.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      const Link link = LinkBetween(node, set[a], set[b]);
      score += (100 * link.nvlinks) + (10 * static_cast<int>(link.pcie));
    }
  }
  return score;
}

// The set with the highest score, on the first node that has room or else on any.
template <bool kSeesAllNodes>
std::optional<Pod> Greedy(const Pod& pod, const Ledger& ledger, const Policy& /*policy*/) {
  std::optional<Pod> best;
  int most = -1;
  for (const NodeInfo* info : ledger.NodeInfos()) {
    if (best && !kSeesAllNodes) break;
    LinkedSets(pod.request, info->node)
        .ForEachSet(CardsWithRoom(pod, *info), pod.request.containers.front().cards,
                    [&](const CardList& set) {
                      if (ScoreOf(info->node, set) <= most) return;
                      most = ScoreOf(info->node, set);
                      best = OnCards(pod, info->node, set);
                    });
  }
  return best;
}

std::optional<Pod> FirstFreePosition(const Pod& pod, const Ledger& ledger, const Policy& /*policy*/) {
  for (const NodeInfo* info : ledger.NodeInfos()) {
    for (const auto& [card, booked] : std::views::zip(info->node.cards, info->occupancy.booked)) {
      const MigProfile profile = ProfileFor(pod.request, {0}, card, {}).value_or(MigProfile());
      for (const int start : profile.starts) {
        if (!HoldsBoth(card, booked, LoadOf(profile, start))) continue;
        return PlacedOn(
            pod, info->node.name,
            {.cards = {{"main", {InstanceId({.card = card.id, .profile = profile.name, .start = start})}}}});
      }
    }
  }
  return std::nullopt;
}

struct Tally {
  double asked = 0;
  double placed = 0;
  double several_asked = 0;
  double several_linked = 0;
  double booked_part = 0;  // Summed over the arrivals.
};

void Count(const Pod& pod, const std::optional<Pod>& placed, const Ledger& ledger, Tally& tally) {
  ++tally.asked;
  tally.placed += placed ? 1 : 0;
  for (const NodeInfo* info : ledger.NodeInfos()) {
    const std::vector<Card>& cards = info->node.cards;
    tally.booked_part += Mebibytes(MemoryIn(info->occupancy.booked)) / Mebibytes(cards.front().size) /
                         static_cast<double>(kNodes * cards.size());
  }
  if (pod.request.containers.front().cards == 1) return;
  ++tally.several_asked;
  if (!placed) return;
  const Node& node = *ledger.FindNode(placed->node);
  CardList cards;
  for (const Card& card : CardsOf(BelievedPlacement(*placed, node), "main", node))
    cards.push_back(static_cast<std::size_t>(card.index));
  tally.several_linked += LinkedSets(pod.request, node).NvlinkQuality(cards) ? 1 : 0;
}

void Replay(const std::vector<Arrival>& arrivals, Node node, Chooser choose, Tally& tally) {
  Ledger ledger;
  for (int number = 0; number < kNodes; ++number) {
    node.name = fmt::format("node-{:02}", number);
    ledger.PutNode(node);
  }
  const std::unique_ptr<Policy> policy = PolicyNamed(kDefaultPolicy);
  std::multimap<double, std::string> leaving;
  for (const auto& [time, arrival] : std::views::enumerate(arrivals)) {
    for (; !leaving.empty() && leaving.begin()->first <= static_cast<double>(time);
         leaving.erase(leaving.begin()))
      ledger.RemovePod(leaving.begin()->second, 0);
    ledger.PutPod(arrival.pod, 0);
    policy->Learn(ledger.TakeTurnover(), ledger.snapshot());
    const std::optional<Pod> placed = choose(arrival.pod, ledger, *policy);
    if (placed) ledger.PutPod(*placed, 0);
    leaving.emplace(placed ? arrival.leaves : 0, arrival.pod.uid);
    if (time >= kWarmUp) Count(arrival.pod, placed, ledger, tally);
  }
}

void Compare(const char* title, const Node& node, const std::vector<Kind>& kinds, unsigned first_seed,
             const std::vector<std::pair<const char*, Chooser>>& policies) {
  constexpr unsigned kSeeds = 10;
  for (const auto& [name, choose] : policies) {
    Tally tally;
    for (unsigned seed = first_seed; seed < first_seed + kSeeds; ++seed)
      Replay(ArrivalsOf(kinds, node, seed), node, choose, tally);
    fmt::println("| {} | {} | {} | {:.1f}% | {:.1f}% |", title, name,
                 tally.several_asked > 0
                     ? fmt::format("{:.1f}%", 100 * tally.several_linked / tally.several_asked)
                     : "",
                 100 * tally.placed / tally.asked, 100 * tally.booked_part / tally.asked);
  }
}

void CompareAll(unsigned first_seed) {
  const std::vector<std::pair<const char*, Chooser>> by_links = {
      {"first fit", FirstFit},
      {"best set on the first node with room", Greedy<false>},
      {"best set on any node", Greedy<true>},
      {"gpuslice", Ours}};
  std::vector<Kind> kinds = {{.weight = 15, .gibibytes = 8},
                             {.weight = 15, .gibibytes = 16},
                             {.weight = 35, .gibibytes = 32},
                             {.weight = 25, .cards = 2, .gibibytes = 32},
                             {.weight = 10, .cards = 4, .gibibytes = 32}};
  fmt::println(
      "| Nodes | Policy | Multi-card pods fully linked | Pods placed | Memory booked "
      "|\n|---|---|---|---|---|");
  Compare("DGX-1", LinkedNode("dgx1"), kinds, first_seed, by_links);
  kinds.pop_back();  // No four cards of such a node are all linked.
  Compare("Bridged pairs", LinkedNode("pairs"), kinds, first_seed, by_links);
  Compare("MIG on demand", MigNode(),
          {{.weight = 40, .gibibytes = 10},
           {.weight = 30, .gibibytes = 20},
           {.weight = 22, .gibibytes = 40},
           {.weight = 8, .gibibytes = 80}},
          first_seed, {{"first free position", FirstFreePosition}, {"gpuslice", Ours}});
}

}  // namespace
}  // namespace gpuslice

// It takes the first of its ten seeds.
int main(int argc, char** argv) {
  gpuslice::CompareAll(argc > 1 ? static_cast<unsigned>(std::strtoul(argv[1], nullptr, 10)) : 101);
}

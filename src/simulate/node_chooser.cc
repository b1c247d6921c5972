#include "simulate/node_chooser.h"

#include <fmt/format.h>

#include <random>

#include "base/text.h"
#include "report/pending/verdicts.h"

namespace gpuslice::simulate {
namespace {

constexpr std::size_t kLargestClusterCompared = 1500;  // In full.
constexpr std::size_t kNodesInSample = 600;            // About kube-scheduler's, from 1,500 to 12,000 nodes.
// A sample that served only one pod would have to be fetched from memory each time.
constexpr std::size_t kPodsForOneSample = 16;

}  // namespace

NodeChooser::NodeChooser(const std::vector<Machine>& machines, const Snapshot& cluster,
                         std::optional<unsigned> seed)
    : cluster_(cluster), positions_(cluster.NumbersInUse()), traits_(cluster.NumbersInUse()) {
  for (const Machine& machine : machines)
    traits_[order_.emplace_back(cluster.FindNodeInfo(machine.node.name)->number)] = &machine.traits;
  std::ranges::sort(order_, {}, [&](std::size_t number) { return std::string_view(traits_[number]->name); });
  if (seed) std::ranges::shuffle(order_, std::mt19937(*seed));
  absl::flat_hash_map<const Node*, std::uint32_t> classes;
  for (const std::size_t number : order_) {
    const NodeInfo& info = *cluster.NodeInfoNumbered(number);
    positions_[number] = headroom_.size();
    headroom_.push_back(HeadroomOf(info));
    const auto [entry, is_new] =
        classes.try_emplace(info.node_class.get(), static_cast<std::uint32_t>(classes_.size()));
    if (is_new) classes_.push_back(info.node_class.get());
    class_of_.push_back(entry->second);
  }
}

void NodeChooser::NoteChanged(const std::string& node) {
  const NodeInfo& info = *cluster_.FindNodeInfo(node);
  headroom_[positions_[info.number]] = HeadroomOf(info);
}

const NodeInfo* NodeChooser::Best(const Pod& pod, const Json* spec,
                                  absl::FunctionRef<std::optional<double>(const NodeInfo&)> cost_of) {
  const Headroom needs = HeadroomFor(pod.request);
  const std::size_t count = order_.size();
  std::size_t wanted = count > kLargestClusterCompared ? kNodesInSample : count + 1;
  const bool ends_sample = ++pods_ % kPodsForOneSample == 0;
  const std::vector<char> is_selected = ClassesSelectedBy(pod.request);
  const NodeInfo* best = nullptr;
  double least = 0;
  for (std::size_t seen = 0, at = next_; seen < count && wanted > 0;
       ++seen, at = at + 1 < count ? at + 1 : 0) {
    if (!headroom_[at].Covers(needs) || is_selected[class_of_[at]] == 0) continue;
    const NodeInfo& info = *cluster_.NodeInfoNumbered(order_[at]);
    if (!Covers(info.occupancy.free, pod.request.host)) continue;
    const std::optional<double> cost = cost_of(info);
    const bool is_best = cost && (best == nullptr || *cost < least);
    if (!cost || ((is_best || spec != nullptr) && !Allows(spec, info))) continue;
    if (--wanted == 0 && ends_sample) next_ = (at + 1) % count;
    if (!is_best) continue;
    best = &info;
    least = *cost;
  }
  return best;
}

// By its choice of models. A class has no UUIDs.
std::vector<char> NodeChooser::ClassesSelectedBy(const Request& request) const {
  std::vector<char> is_selected(classes_.size(), 1);
  if (request.selectors.empty() || std::ranges::any_of(request.selectors, NamesCards)) return is_selected;
  for (const auto& [selected, node] : std::views::zip(is_selected, classes_)) {
    const auto is_allowed = [&](const Card& card) { return Allow(request.selectors, card); };
    selected = static_cast<char>(node->cards.empty() || node->has_nvidia_plugin ||
                                 std::ranges::any_of(node->cards, is_allowed));
  }
  return is_selected;
}

std::vector<std::size_t> NodeChooser::Sample() {
  if (order_.size() <= kLargestClusterCompared) return order_;
  std::vector<std::size_t> numbers;
  for (; numbers.size() < kLargestClusterCompared; next_ = (next_ + 1) % order_.size())
    numbers.push_back(order_[next_]);
  return numbers;
}

bool NodeChooser::Allows(const Json* spec, const NodeInfo& info) const {
  const std::optional<std::int64_t> most = traits_[info.number]->most_pods;
  return (!most || std::ssize(info.allocations) < *most) && IsEligible(spec, info);
}

// A pod from a table has no spec, and only a cordon rules a node out for it.
bool NodeChooser::IsEligible(const Json* spec, const NodeInfo& info) const {
  const NodeTraits& traits = *traits_[info.number];
  return spec != nullptr ? MayRunOn(*spec, traits)
                         : !std::ranges::contains(traits.taints, kCordonTaint, &NodeTraits::Taint::key);
}

std::string NodeChooser::Explain(const Pod& pod, const Json* spec, NodeFilter& filter) const {
  const auto obstacles_on = [&](const NodeInfo& info, bool) {
    const NodeTraits& traits = *traits_[info.number];
    report::Obstacles obstacles{.shortage = report::HostShortageOn(info, pod)};
    if (const std::optional<std::int64_t> most = traits.most_pods)
      report::NoteShortage(obstacles.shortage, "pods", 1, *most, *most - std::ssize(info.allocations));
    if (!IsEligible(spec, info)) {
      obstacles.barrier = spec != nullptr ? report::BarrierOn(*spec, traits)
                                          : report::Barrier{.reason = report::Reason::kNodeCordoned};
    }
    return obstacles;
  };
  const report::Verdicts verdicts = report::JudgeNodes(cluster_, pod, filter, obstacles_on);
  std::vector<std::string> reasons;
  reasons.reserve(verdicts.refusing.size());
  for (const report::RefusingNodes& group : verdicts.refusing)
    reasons.push_back(fmt::format("{}: {}.", Counted(group.nodes.size(), "node"), group.cause.advice.Text()));
  return Join(reasons, " ");
}

}  // namespace gpuslice::simulate

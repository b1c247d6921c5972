#include "report/top.h"

namespace gpuslice::report {
namespace {

void AddKnown(std::optional<Bytes>& sum, const std::optional<Bytes>& more) {
  if (more) sum = sum.value_or(Bytes()) + *more;
}

// A quarter above the peak, in steps of 256 MiB. A program that has not used its card tells nothing, and a
// saving of under a fifth is not worth the risk.
std::optional<Bytes> SmallerShare(Bytes share, Bytes peak) {
  const std::int64_t step = MiB(256).count();
  const Bytes enough((peak.count() + (peak.count() / 4) + step - 1) / step * step);
  return peak > Bytes() && enough * 5 <= share * 4 ? std::optional(enough) : std::nullopt;
}

}  // namespace

std::vector<Consumer> PodsIn(const Status& status, const Ledger& ledger, const std::string& only_ns) {
  struct Sums {
    Consumer pod;
    Bytes least_share = Bytes(Bytes::kMost);  // These two are of one card.
    Bytes most_peak;
  };
  std::map<std::string, Sums> by_uid;
  for (const NodeView& node : status.nodes) {
    for (const PodSlice& slice : node.cards | std::views::transform(&CardView::slices) | std::views::join) {
      const Consumer fresh{.ns = slice.ns, .name = slice.name, .node = node.name};
      auto& [pod, least_share, most_peak] = by_uid.try_emplace(slice.uid, fresh).first->second;
      pod.booked += slice.booked.memory;
      AddKnown(pod.used, slice.used);
      AddKnown(pod.peak, slice.peak);
      AddKnown(pod.waste, slice.peak.transform([&](Bytes peak) { return slice.booked.memory - peak; }));
      if (slice.time) pod.time = Together(pod.time, *slice.time);
      least_share = std::min(least_share, slice.booked.memory);
      most_peak = std::max(most_peak, slice.peak.value_or(Bytes(Bytes::kMost)));
    }
  }
  std::vector<Consumer> pods;
  for (auto& [uid, sums] : by_uid) {
    const Pod* pod = ledger.FindPod(uid);
    if (pod != nullptr && pod->request.containers.size() == 1)
      sums.pod.suggested = SmallerShare(sums.least_share, sums.most_peak);
    pods.push_back(std::move(sums.pod));
  }
  for (const auto& [pod, booked, is_exact] : PodsOffCards(ledger)) {
    if (only_ns.empty() || pod->ns == only_ns) {
      pods.push_back(
          {.ns = pod->ns, .name = pod->name, .node = pod->node, .booked = booked, .is_exact = is_exact});
    }
  }
  return pods;
}

std::vector<Consumer> NamespacesIn(const Status& status, const std::vector<Consumer>& pods) {
  std::map<std::string, Consumer> by_name;
  for (const Team& team : status.teams)
    by_name[team.ns] = {.ns = team.ns, .booked = team.booked, .is_exact = team.is_exact};
  for (const Consumer& pod : pods) {
    Consumer& sum = by_name.at(pod.ns);
    AddKnown(sum.used, pod.used);
    AddKnown(sum.peak, pod.peak);
    AddKnown(sum.waste, pod.waste);
    if (pod.time) sum.time = Together(sum.time, *pod.time);
  }
  return {std::from_range, std::views::values(by_name)};
}

void SortBy(std::string_view key, std::vector<Consumer>& all) {
  const auto figure_of = [&](const Consumer& it) -> std::optional<double> {
    if (key == "time") return it.time.transform([](const GpuTime& time) { return time.busy_seconds; });
    if (key == "idle")
      return it.time.transform([](const GpuTime& time) { return static_cast<double>(time.idle_seconds); });
    const std::map<std::string_view, std::optional<Bytes>> sizes = {{"name", std::nullopt},
                                                                    {"share", it.booked},
                                                                    {"used", it.used},
                                                                    {"peak", it.peak},
                                                                    {"waste", it.waste}};
    return sizes.at(key).transform([](Bytes size) { return static_cast<double>(size.count()); });
  };
  std::ranges::sort(all, {}, [](const Consumer& it) { return std::tie(it.ns, it.name); });
  std::ranges::stable_sort(all, std::greater(), figure_of);
}

JsonObject ToJson(const Consumer& consumer) {
  JsonObject json = {{"namespace", consumer.ns},
                     {"bookedBytes", consumer.booked.count()},
                     {"isExact", consumer.is_exact},
                     {"usedBytes", BytesOrNull(consumer.used)},
                     {"peakBytes", BytesOrNull(consumer.peak)},
                     {"wasteBytes", BytesOrNull(consumer.waste)}};
  AddGpuTime(consumer.time, json);
  if (!consumer.name.empty()) {
    json.insert({{"name", consumer.name},
                 {"node", consumer.node},
                 {"suggestedShareBytes", BytesOrNull(consumer.suggested)}});
  }
  return json;
}

}  // namespace gpuslice::report

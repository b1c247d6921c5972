#include "simulate/arrivals.h"

#include <fmt/format.h>

#include <queue>
#include <random>

#include "placement/score/policy.h"

namespace gpuslice::simulate {
namespace {

// What pods ask for, in percent of the capacity. A fraction is taken of the mean card that the pod may use.
class Scale {
 public:
  explicit Scale(const Workload& workload) : capacity_(CapacityOf(workload)) {
    for (const Machine& machine : workload.machines) {
      if (cards_.empty()) units_ = machine.node.units;
      for (const Card& card : machine.node.cards) ++cards_[{.model = card.model, .size = card.size}];
    }
    for (const Pod& pod : workload.running) at_start_ += Of(pod.request);
  }

  [[nodiscard]] Bytes Of(const Request& request) const {
    const Bytes allowed = MeanCard(request.selectors);
    return TotalMemory(request, allowed > Bytes() ? allowed : MeanCard({}), units_);
  }
  [[nodiscard]] double Percent(Bytes arrived) const {
    return capacity_ > Bytes() ? 100 * Mebibytes(at_start_ + arrived) / Mebibytes(capacity_) : 0;
  }

 private:
  [[nodiscard]] Bytes MeanCard(const std::vector<Selector>& selectors) const {
    Bytes memory;
    std::int64_t cards = 0;
    for (const auto& [card, count] : cards_) {
      if (!Allow(selectors, card)) continue;
      memory += card.size * count;
      cards += count;
    }
    return Bytes(memory.count() / std::max<std::int64_t>(cards, 1));
  }

  Bytes capacity_;
  std::map<Card, std::int64_t> cards_;  // By model and size.
  Units units_;
  Bytes at_start_;
};

std::vector<Arrival> InFileOrder(const std::vector<Job>& jobs, const Scale& scale) {
  using Departure = std::pair<double, std::size_t>;
  std::priority_queue<Departure, std::vector<Departure>, std::greater<>> departures;
  std::vector<Arrival> arrivals;
  Bytes arrived;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    arrived += scale.Of(*jobs[i].request);
    Arrival& arrival = arrivals.emplace_back(Arrival{.job = i, .demand_percent = scale.Percent(arrived)});
    const double now =
        jobs[i].together > 0 ? jobs[i + jobs[i].together - 1].created : std::numeric_limits<double>::lowest();
    for (; !departures.empty() && departures.top().first <= now; departures.pop()) {
      arrival.leaving_before.push_back(departures.top().second);
    }
    if (const std::optional<double> deleted = jobs[i].deleted) departures.emplace(*deleted, i);
  }
  return arrivals;
}

Result<std::vector<Arrival>> Drawn(const std::vector<Job>& jobs, const Scale& scale, double most_percent,
                                   std::mt19937& random) {
  std::vector<std::size_t> firsts;
  for (std::size_t job = 0; job < jobs.size(); job += jobs[job].together) firsts.push_back(job);
  std::vector<std::size_t> order = firsts;
  std::ranges::shuffle(order, random);
  std::vector<std::size_t> copies(jobs.size());
  std::vector<Arrival> arrivals;
  Bytes arrived;
  for (std::size_t drawn = 0; arrivals.size() < kMostPods; ++drawn) {
    const std::size_t first = drawn < order.size() ? order[drawn] : firsts[random() % firsts.size()];
    const std::size_t before = arrivals.size();
    for (std::size_t job = first; job < first + jobs[first].together; ++job) {
      arrived += scale.Of(*jobs[job].request);
      arrivals.push_back({.job = job, .copy = copies[job]++, .demand_percent = scale.Percent(arrived)});
    }
    if (scale.Percent(arrived) <= most_percent) continue;
    arrivals.resize(before);
    return arrivals;
  }
  return TooLargeError(fmt::format("the limit of {} pods is reached before they ask for {}% of the GPUs",
                                   kMostPods, most_percent),
                       "give fewer nodes, or pods that ask for more");
}

void AddChurn(std::vector<Arrival>& arrivals, const std::vector<Job>& jobs, const Scale& scale,
              std::mt19937& random) {
  std::vector<std::size_t> live;
  Bytes live_demand;
  const auto with_its_gang = [&](std::size_t first) {
    return std::views::iota(first, first + jobs[arrivals[first].job].together);
  };
  for (std::size_t i = 0; i < arrivals.size(); i += jobs[arrivals[i].job].together) {
    while (!live.empty() && scale.Percent(live_demand) > 100) {
      std::swap(live[random() % live.size()], live.back());
      for (const std::size_t leaving : with_its_gang(live.back())) {
        arrivals[i].leaving_before.push_back(leaving);
        live_demand = live_demand - scale.Of(*jobs[arrivals[leaving].job].request);
      }
      live.pop_back();
    }
    live.push_back(i);
    for (const std::size_t coming : with_its_gang(i))
      live_demand += scale.Of(*jobs[arrivals[coming].job].request);
  }
}

}  // namespace

Bytes CapacityOf(const Workload& workload) {
  Bytes capacity;
  for (const Machine& machine : workload.machines) {
    for (const Card& card : machine.node.cards) capacity += card.size;
  }
  return capacity;
}

Result<std::vector<Arrival>> ArrivalsOf(const Workload& workload, Protocol protocol, unsigned seed) {
  const Scale scale(workload);
  if (protocol == Protocol::kFileOrder) return InFileOrder(workload.jobs, scale);
  std::mt19937 random(seed);
  auto arrivals = Drawn(workload.jobs, scale, protocol == Protocol::kChurn ? 500 : 130, random);
  if (arrivals && protocol == Protocol::kChurn) AddChurn(*arrivals, workload.jobs, scale, random);
  return arrivals;
}

}  // namespace gpuslice::simulate

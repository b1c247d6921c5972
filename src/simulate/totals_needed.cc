#include "simulate/totals_needed.h"

#include "model/isolation.h"
#include "placement/score/policy.h"

namespace gpuslice::simulate {
namespace {

void AddTimes(std::array<double, 4>& sum, const std::array<double, 4>& each, double times) {
  for (const auto& [total, amount] : std::views::zip(sum, each)) total += amount * times;
}

}  // namespace

TotalsNeeded::TotalsNeeded(const Workload& workload, const std::vector<Machine>& types,
                           const std::vector<Arrival>& arrivals) {
  Bytes smallest(Bytes::kMost);
  Bytes largest = MiB(1);
  for (const Machine& machine :
       std::array{std::span(workload.machines), std::span(types)} | std::views::join) {
    for (const Card& card : machine.node.cards) {
      smallest = std::min(smallest, card.size);
      largest = std::max(largest, card.size);
    }
  }
  // Each figure is the least that it can be on any node.
  const auto needs_of = [&](const Arrival& arrival) {
    const Request& request = *workload.jobs[arrival.job].request;
    const Units least{.gpushare = MemoryUnit::kMiB};
    const bool may_need_less =
        std::ranges::contains(request.containers, true, &ContainerRequest::plain_nvidia) ||
        std::ranges::any_of(request.containers, IsSizedByProfile);
    return Totals{
        static_cast<double>(request.host.millicores), Mebibytes(request.host.memory),
        may_need_less ? 0 : Mebibytes(TotalMemory(request, smallest, least)),
        may_need_less ? 0 : 0.999 * Mebibytes(TotalMemory(request, largest, least)) / Mebibytes(largest)};
  };
  Totals now{};
  for (const Arrival& arrival : arrivals) {
    for (const std::size_t leaving : arrival.leaving_before) AddTimes(now, needs_of(arrivals[leaving]), -1);
    AddTimes(now, needs_of(arrival), 1);
    for (const auto& [peak, amount] : std::views::zip(lacking_, now)) peak = std::max(peak, amount);
  }
  for (const Machine& machine : workload.machines) AddTimes(lacking_, TotalsOf(machine.node), -1);
  for (const Machine& type : types) of_types_.push_back(TotalsOf(type.node));
}

bool TotalsNeeded::AreMetBy(const std::vector<std::size_t>& counts) const {
  constexpr double kRounding = 1e-3;
  Totals left = lacking_;
  for (const auto& [each, count] : std::views::zip(of_types_, counts))
    AddTimes(left, each, -static_cast<double>(count));
  return std::ranges::max(left) <= kRounding;
}

double TotalsNeeded::NodesOf(std::size_t type) const {
  constexpr double kNextToNothing = 1e-6;
  double nodes = 0;
  for (const auto& [lacking, each] : std::views::zip(lacking_, of_types_[type]))
    nodes = std::max(nodes, lacking / std::max(each, kNextToNothing));
  return nodes;
}

TotalsNeeded::Totals TotalsNeeded::TotalsOf(const Node& node) {
  Bytes memory;
  for (const Card& card : node.cards) memory += card.size;
  return {static_cast<double>(node.allocatable.millicores), Mebibytes(node.allocatable.memory),
          Mebibytes(memory), static_cast<double>(node.cards.size())};
}

}  // namespace gpuslice::simulate

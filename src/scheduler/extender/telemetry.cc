#include "scheduler/extender/telemetry.h"

namespace gpuslice::scheduler {
namespace {

double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

prometheus::Histogram NewDurations() {
  return prometheus::Histogram(
      {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10});
}

void AddTotals(const std::string& model, const report::Totals& totals, http::Metrics& metrics) {
  const auto add = [&](const std::string& name, const std::string& help, auto value) {
    metrics.Gauge("gpuslice_cluster_" + name, help, {{"model", model}}, static_cast<double>(value));
  };
  add("cards", "Cards of this model.", totals.cards);
  add("closed_cards", "Cards that take no new pod.", totals.closed);
  add("overbooked_cards", "Cards that are booked past their size.", totals.overbooked);
  add("size_bytes", "Memory of all cards.", totals.size.count());
  add("booked_bytes", "Memory that pods have booked.", totals.booked.count());
  add("free_bytes", "Memory that is not booked, on cards that take pods.", totals.free.count());
  add("scattered_bytes",
      "Free memory in pieces too small for the pods that wait or, if none do, for the median pod.",
      totals.scattered.count());
  add("largest_fit_bytes", "The largest request for one card that would fit now.",
      totals.largest_fit.count());
}

void AddWaiters(const std::vector<report::Waiter>& waiters, http::Metrics& metrics) {
  const auto add = [&](const char* name, const char* help, report::Reason report::Waiter::* reason_of) {
    // So that the metric is there while none waits.
    std::map<report::Reason, int> by_reason = {{report::Reason::kNotTried, 0}};
    for (const report::Waiter& waiter : waiters) ++by_reason[waiter.*reason_of];
    for (const auto& [reason, count] : by_reason)
      metrics.Gauge(name, help, {{"reason", ToString(reason)}}, count);
  };
  add("gpuslice_pending_pods", "GPU pods that are not bound yet, by the reason that explain gives.",
      &report::Waiter::reason);
  add("gpuslice_waiting_pods", "GPU pods that are not bound yet.", &report::Waiter::card_reason);
}

}  // namespace

Telemetry::Telemetry(SchedulerCache& cache, const Informers& informers, const PendingReasons& pending,
                     const Defragmenter& defragmenter, const Autoscaler* autoscaler)
    : cache_(cache),
      informers_(informers),
      pending_(pending),
      defragmenter_(defragmenter),
      autoscaler_(autoscaler),
      durations_{NewDurations(), NewDurations(), NewDurations(), NewDurations()} {}

void Telemetry::CountCall(Verb verb, Time started) {
  durations_[std::to_underlying(verb)].Observe(Seconds(Clock::now() - started));
}

http::Response Telemetry::Scrape() const {
  const bool is_ready = informers_.WhyNotReady().empty();
  http::Metrics metrics("scheduler", is_ready);
  for (const auto& [verb, durations] :
       std::views::zip(std::array{"filter", "prioritize", "bind", "preempt"}, durations_)) {
    metrics.Histogram("gpuslice_scheduler_request_duration_seconds", "Time to answer kube-scheduler.",
                      {{"verb", verb}}, durations);
  }
  for (const auto& [result, count] :
       {std::pair("bound", binds_.load()), std::pair("failed", failed_binds_.load())}) {
    metrics.Counter("gpuslice_scheduler_binds_total", "Bind calls.", {{"result", result}},
                    static_cast<double>(count));
  }
  metrics.Counter("gpuslice_scheduler_moves_total", "Pods that the scheduler has evicted to move them.", {},
                  static_cast<double>(defragmenter_.moves()));
  if (autoscaler_ != nullptr) {
    metrics.Gauge("gpuslice_scheduler_nodes_wanted", "Placeholder pods, each of which asks for one node.", {},
                  static_cast<double>(autoscaler_->NodesWanted()));
  }
  for (const auto& [resource, age] : informers_.Ages()) {
    metrics.Gauge("gpuslice_scheduler_watch_age_seconds",
                  "Time since the API server last showed the watch to be alive.", {{"resource", resource}},
                  Seconds(age));
  }
  if (!is_ready) return metrics.Reply();  // Half a list would give wrong figures.
  report::Capacity capacity;
  std::vector<std::string> agents;
  cache_.WithLedger([&](const Ledger& ledger) {
    const std::vector<const NodeInfo*> nodes = ledger.NodeInfos();
    capacity = report::CapacityOf(ledger, nodes);
    for (const NodeInfo* info : nodes) {
      if (!info->node.agent_address.empty()) agents.push_back(info->node.name);
    }
  });
  // A dead agent cannot report itself, but its record stays on its node.
  for (const std::string& node : agents) {
    metrics.Gauge("gpuslice_agent_expected", "1 for a node whose record says that its agent serves metrics.",
                  {{"node", node}}, 1);
  }
  for (const auto& [model, totals] : capacity.by_model) AddTotals(model, totals, metrics);
  AddWaiters(pending_.Waiters(), metrics);
  return metrics.Reply();
}

}  // namespace gpuslice::scheduler

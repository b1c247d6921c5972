#include "agent/limits/readings.h"

#include "agent/limits/share_files.h"

namespace gpuslice::agent {
namespace {

double Sample(Bytes size) { return static_cast<double>(size.count()); }

http::Labels LabelsOf(const Node& node, const Card& card) {
  return {{"node", node.name}, {"UUID", card.id}, {"gpu", std::to_string(card.index)}, {"model", card.model}};
}

void AddCardMetrics(const Readings& readings, http::Metrics& metrics) {
  const Node& node = readings.node;
  Loads booked(node.cards.size());
  for (const Pod& pod : readings.pods) AddTo(booked, ChargeOf(pod, node));
  for (std::size_t i = 0; i < node.cards.size(); ++i) {
    const Card& card = node.cards[i];
    const http::Labels labels = LabelsOf(node, card);
    const auto used = readings.cards.used.find(card.id);
    metrics.Gauge("gpuslice_card_size_bytes", "Memory that the card offers to pods.", labels,
                  Sample(card.size));
    metrics.Gauge("gpuslice_card_booked_bytes", "Memory that pods have booked on the card.", labels,
                  Sample(booked[i].memory));
    metrics.Gauge("gpuslice_card_booked_compute_ratio", "Part of the card's compute that pods have booked.",
                  labels, static_cast<double>(booked[i].compute) / 100);
    metrics.Gauge("gpuslice_card_healthy", "0 while a fault keeps the card out of service.", labels,
                  card.healthy ? 1 : 0);
    metrics.Counter("gpuslice_card_faults_total", "Times that a fault has taken the card out of service.",
                    labels, static_cast<double>(CountOf(readings.cards.faults, card.id)));
    metrics.Gauge("gpuslice_card_foreign_bytes", "Memory that processes other than gpuslice's pods hold.",
                  labels, Sample(card.foreign));
    if (used != readings.cards.used.end()) {
      metrics.Gauge("gpuslice_card_used_bytes", "Memory in use on the card by any process, as NVML gives it.",
                    labels, Sample(used->second));
    }
    if (const auto busy = readings.cards.busy.find(card.id); busy != readings.cards.busy.end()) {
      metrics.Gauge("gpuslice_card_busy_ratio",
                    "Part of the last moment in which any kernel ran, as NVML gives it.", labels,
                    busy->second);
    }
  }
}

void AddUseMetrics(const ContainerUse& use, const http::Labels& labels, http::Metrics& metrics) {
  metrics.Gauge("gpuslice_container_used_bytes", "Memory that the container holds on the card.", labels,
                Sample(use.used));
  metrics.Gauge("gpuslice_container_peak_bytes", "The most that the container has held on the card.", labels,
                Sample(use.peak));
  metrics.Counter("gpuslice_container_refusals_total",
                  "Allocations refused because they would pass the share.", labels,
                  static_cast<double>(use.refusals));
}

void AddTimeMetrics(const GpuTime& time, const http::Labels& labels, http::Metrics& metrics) {
  metrics.Counter("gpuslice_container_gpu_seconds_total",
                  "Time in which the container's kernels ran on the card.", labels, time.busy_seconds);
  metrics.Gauge("gpuslice_container_idle_seconds", "Time since the container last used the card, or started.",
                labels, static_cast<double>(time.idle_seconds));
}

void AddPodMetrics(const Pod& pod, const Readings& readings, http::Metrics& metrics) {
  const Node& node = readings.node;
  const std::optional<Placement> located = Locate(pod, node);
  if (!located) return;
  for (const ContainerRequest& container : GrantedRequest(pod, node).containers) {
    if (!located->cards.contains(container.name)) continue;
    for (const Card& card : CardsOf(*located, container.name, node)) {
      http::Labels labels = LabelsOf(node, card);
      labels.insert(
          labels.end(),
          {{"namespace", pod.ns}, {"pod", pod.name}, {"uid", pod.uid}, {"container", container.name}});
      metrics.Gauge("gpuslice_container_share_bytes", "The container's share of the card.", labels,
                    Sample(ShareOf(container, card, *located, node)));
      metrics.Gauge("gpuslice_container_compute_share_ratio",
                    "The container's share of the card's time, or 0.", labels,
                    static_cast<double>(container.compute) / 100);
      if (const auto use = FindUse(readings.containers, pod.uid, container.name, card.id))
        AddUseMetrics(*use, labels, metrics);
      if (const auto time = FindUse(readings.times, pod.uid, container.name, card.id))
        AddTimeMetrics(*time, labels, metrics);
    }
  }
}

}  // namespace

Readings TakeReadings(const NodeState& state, const std::string& folder) {
  Readings readings{.node = state.NodeNow(), .cards = state.Figures(), .times = state.GpuTimes()};
  const NodeState::Snapshot known = state.Take();
  for (const auto& [uid, seen] : known.pods) {
    if (HoldsBooking(seen.pod)) readings.pods.push_back(AsGranted(seen.pod, known.grants, state.node()));
    if (!AsksForGpu(seen.pod)) continue;
    // Of pods that have ended too, whose refusals may be why they did.
    for (const CardUsage& card : UsageOf(folder, uid)) {
      readings.containers.push_back({.pod_uid = uid,
                                     .container = card.container,
                                     .card = card.card,
                                     .used = Bytes(static_cast<std::int64_t>(card.usage.used)),
                                     .peak = Bytes(static_cast<std::int64_t>(card.usage.peak)),
                                     .refusals = static_cast<std::int64_t>(card.usage.refusals)});
    }
  }
  return readings;
}

std::vector<Bytes> UsedByPods(const Readings& readings) {
  const Node& node = readings.node;
  std::vector<Bytes> used(node.cards.size());
  std::map<std::string, std::set<std::string>> counted;  // Containers by their pod's UID.
  for (const ContainerUse& use : readings.containers) {
    // A program that does not load the limiter leaves a peak of 0.
    if (use.peak > Bytes()) counted[use.pod_uid].insert(use.container);
    if (const auto card = FindCard(node, use.card)) used[*card] += use.used;
  }
  for (const Pod& pod : readings.pods) {
    Request uncounted = GrantedRequest(pod, node);
    std::erase_if(uncounted.containers, [&](const ContainerRequest& container) {
      return counted[pod.uid].contains(container.name);
    });
    const Loads charge = ChargeOf(uncounted, BelievedPlacement(pod, node), node);
    for (std::size_t card = 0; card < used.size(); ++card) used[card] += charge[card].memory;
  }
  return used;
}

NodeUse UseIn(const Readings& readings) {
  return {.node = readings.node.name,
          .cards = readings.cards.used,
          .containers = readings.containers,
          .busy_ratios = readings.cards.busy,
          .times = readings.times};
}

void AddMetrics(const Readings& readings, http::Metrics& metrics) {
  AddCardMetrics(readings, metrics);
  for (const Pod& pod : readings.pods) AddPodMetrics(pod, readings, metrics);
}

}  // namespace gpuslice::agent

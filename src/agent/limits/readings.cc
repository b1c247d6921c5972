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
  Loads booked = readings.claimed;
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

void AddTenantMetrics(const Tenant& tenant, const Readings& readings, http::Metrics& metrics) {
  const Pod& pod = *tenant.pod;
  const std::string& name = tenant.request.name;
  for (const Card& card : readings.node.cards) {
    const auto share = tenant.shares.find(card.id);
    if (share == tenant.shares.end()) continue;
    http::Labels labels = LabelsOf(readings.node, card);
    labels.insert(labels.end(),
                  {{"namespace", pod.ns}, {"pod", pod.name}, {"uid", pod.uid}, {"container", name}});
    metrics.Gauge("gpuslice_container_share_bytes", "The container's share of the card.", labels,
                  Sample(share->second.memory));
    metrics.Gauge("gpuslice_container_compute_share_ratio", "The container's share of the card's time, or 0.",
                  labels, static_cast<double>(share->second.compute) / 100);
    if (const auto use = FindUse(readings.containers, pod.uid, name, card.id))
      AddUseMetrics(*use, labels, metrics);
    if (const auto time = FindUse(readings.times, pod.uid, name, card.id))
      AddTimeMetrics(*time, labels, metrics);
  }
}

void AddUse(const std::string& pod_uid, const std::vector<CardUsage>& cards, Readings& readings) {
  for (const CardUsage& card : cards) {
    readings.containers.push_back({.pod_uid = pod_uid,
                                   .container = card.container,
                                   .card = card.card,
                                   .used = Bytes(static_cast<std::int64_t>(card.usage.used)),
                                   .peak = Bytes(static_cast<std::int64_t>(card.usage.peak)),
                                   .refusals = static_cast<std::int64_t>(card.usage.refusals)});
  }
}

}  // namespace

Readings TakeReadings(const NodeState& state, const std::string& folder) {
  Readings readings{.node = state.NodeNow(),
                    .known = std::make_shared<const NodeState::Snapshot>(state.Take()),
                    .cards = state.Figures(),
                    .times = state.GpuTimes()};
  const auto& [pods, grants, claims] = *readings.known;
  readings.claimed = LoadsOf(claims, pods, readings.node);
  readings.tenants = TenantsOf(pods, grants, claims, readings.node);
  for (const auto& [uid, seen] : pods) {
    if (HoldsBooking(seen.pod)) readings.pods.push_back(AsGranted(seen.pod, grants, state.node()));
    // Of pods that have ended too, whose refusals may be why they did.
    if (AsksForGpu(seen.pod)) AddUse(uid, UsageOf(folder, uid), readings);
  }
  for (const auto& [uid, claim] : claims) {
    if (const std::optional<ClaimUser> user = FirstUserOf(claim.claim, pods))
      AddUse(user->pod->pod.uid, UsageOf(folder, TenantsOf(claim, *user)), readings);
  }
  return readings;
}

std::vector<Bytes> UsedByPods(const Readings& readings,
                              const std::function<bool(const ContainerUse&)>& goes_by_count) {
  const Node& node = readings.node;
  std::vector<Bytes> used(node.cards.size());
  std::map<std::string, std::set<std::string>> counted;  // Containers by their pod's UID.
  for (const ContainerUse& use : readings.containers) {
    // A program that does not load the limiter leaves a peak of 0.
    if (use.peak > Bytes() || (goes_by_count && goes_by_count(use)))
      counted[use.pod_uid].insert(use.container);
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
  for (const Tenant& tenant : readings.tenants) {
    if (!tenant.request.IsClaim() || counted[tenant.pod->uid].contains(tenant.request.name)) continue;
    for (const auto& [id, share] : tenant.shares) {
      if (const auto card = FindCard(node, id)) used[*card] += share.memory;
    }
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
  for (const Tenant& tenant : readings.tenants) AddTenantMetrics(tenant, readings, metrics);
}

}  // namespace gpuslice::agent

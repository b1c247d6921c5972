#include "report/teams.h"

#include <fmt/format.h>

#include "base/text.h"

namespace gpuslice::report {
namespace {

constexpr auto kQuotaResourceNames =
    std::to_array<std::string_view>({"gpuslice.io/memory", "gpuslice.io/compute", "gpuslice.io/gpus",
                                     "nvidia.com/gpu", "aliyun.com/gpu-mem", "volcano.sh/gpu-memory"});

std::string ScopeText(const QuotaLimit& limit) {
  std::vector<std::string> rules;
  for (const auto& [excludes, classes] : limit.scope) {
    const bool is_about_any = classes == std::vector<std::string>{""};
    rules.push_back(is_about_any ? std::string(excludes ? "any" : "no") + " PriorityClass"
                                 : (excludes ? "PriorityClass other than " : "PriorityClass ") +
                                       Join(classes, " or "));
  }
  return Join(rules, " and ");
}

}  // namespace

std::vector<PodOnUnknownNode> PodsOffCards(const Ledger& ledger) {
  std::vector<PodOnUnknownNode> pods;
  for (const Pod* pod : ledger.PodsOnUnknownNodes()) {
    if (!AsksForGpu(*pod)) continue;
    const Units units = pod->record.value_or(Placement()).units.value_or(Units());
    const Bytes booked = TotalMemory(pod->request, Bytes(), units);
    pods.push_back(
        {.pod = pod,
         .booked = booked,
         .is_exact = booked == TotalMemory(pod->request, GiB(1), units) && !pod->request.is_exclusive});
  }
  return pods;
}

std::vector<Team> TeamsOf(const Ledger& ledger, const std::string& only_ns) {
  std::map<std::string_view, Team> teams;
  std::map<std::string_view, Allowance> allowances;
  for (const auto& [ns, quota] : ledger.snapshot().quotas()) {
    teams[ns];
    allowances[ns] = ledger.AllowanceIn(ns).value_or(Allowance());
  }
  ledger.ForEachNodeInfo([&](const NodeInfo& info) {
    for (const Allocation& allocation : info.allocations) {
      if (allocation.slices.empty()) continue;
      Team& team = teams[allocation.owner.ns()];
      ++team.pods;
      for (const Slice& slice : allocation.slices) team.booked += slice.memory;
    }
  });
  for (const auto& [pod, booked, is_exact] : PodsOffCards(ledger)) {
    Team& team = teams[pod->ns];
    ++team.pods;
    team.booked += booked;
    team.is_exact = team.is_exact && is_exact;
    const Node any{.cards = {{.size = Bytes(Bytes::kMost)}},
                   .units = pod->record.value_or(Placement()).units.value_or(Units())};
    const std::int64_t compute = LeastQuotaUse(pod->request, any)[QuotaResource::kCompute];
    allowances[pod->ns].Charge(*pod, QuotaUse(booked, compute, PeakCards(pod->request), any));
  }
  for (const Pod* pod : ledger.Waiting()) ++teams[pod->ns].waiting;
  std::vector<Team> chosen;
  for (auto& [ns, team] : teams) {
    if (!only_ns.empty() && ns != only_ns) continue;
    team.ns = ns;
    team.quotas = std::move(allowances[ns].entries);
    chosen.push_back(std::move(team));
  }
  return chosen;
}

std::string Describe(const Allowance::Entry& quota) {
  const QuotaLimit& limit = quota.limit;
  const bool is_memory = limit.resource == QuotaResource::kMemory;
  const auto amount = [&](std::int64_t count) {
    return is_memory ? ToString(Bytes(count)) : std::to_string(count);
  };
  std::string text = fmt::format("{} of {}", amount(quota.used), amount(limit.hard));
  if (!is_memory) text += fmt::format(" {}", kQuotaResourceNames.at(std::to_underlying(limit.resource)));
  if (limit.borrow_limit > 0)
    text += fmt::format(", {} of {} borrowed", amount(quota.Borrowed()), amount(limit.borrow_limit));
  return limit.scope.empty() ? text : fmt::format("{} (for {})", text, ScopeText(limit));
}

JsonObject ToJson(const Team& team) {
  JsonArray quotas;
  for (const Allowance::Entry& entry : team.quotas) {
    quotas.push_back({{"name", entry.limit.quota},
                      {"resource", kQuotaResourceNames.at(std::to_underlying(entry.limit.resource))},
                      {"scope", ScopeText(entry.limit)},
                      {"hard", entry.limit.hard},
                      {"used", entry.used},
                      {"borrowLimit", entry.limit.borrow_limit},
                      {"borrowed", entry.Borrowed()},
                      {"text", Describe(entry)}});
  }
  return {{"namespace", team.ns},        {"pods", team.pods},
          {"waitingPods", team.waiting}, {"bookedBytes", team.booked.count()},
          {"isExact", team.is_exact},    {"quotas", std::move(quotas)}};
}

}  // namespace gpuslice::report

#include "diagnose/explain/explanation.h"

#include "api/card_layout.h"
#include "diagnose/explain/bound.h"
#include "diagnose/explain/moves.h"
#include "diagnose/explain/pod_events.h"
#include "diagnose/explain/waiting.h"
#include "report/status.h"

namespace gpuslice::diagnose {
namespace {

Json HoldingJson(const Holding& holding) {
  const std::optional<ContainerUse>& use = holding.use;
  JsonObject json = {{"container", holding.container},
                     {"index", holding.card.index},
                     {"minor", holding.card.minor},
                     {"uuid", holding.card.id},
                     {"model", report::ModelOf(holding.card)},
                     {"shareBytes", holding.share.count()},
                     {"computePercent", holding.compute},
                     {"usedBytes", use ? Json(use->used.count()) : Json()},
                     {"peakBytes", use ? Json(use->peak.count()) : Json()},
                     {"refusals", use ? Json(use->refusals) : Json()}};
  report::AddGpuTime(holding.time, json);
  if (IsMig(holding.card)) json["mig"] = WriteMig(holding.card.mig);
  return json;
}

}  // namespace

Explanation ExplainPod(const ClusterState& cluster, Reader& reader, const Json& pod, bool plans_moves) {
  const PendingPod pending = ReadPendingPod(pod, cluster.ledger);
  if (!pending.pod.node.empty() || pending.pod.phase == Phase::kFinished)
    return ExplainBound(cluster, reader, pod);
  Explanation explanation = ExplainWaiting(cluster, pending, JudgeWaiting(cluster, pending));
  if (plans_moves) AddMoves(cluster, reader, pending.pod, explanation);
  const auto note = [&](std::string news) {
    if (!news.empty()) explanation.notes.push_back(std::move(news));
  };
  if (pending.pod.priority != 0 || cluster.ledger.HasPodBelow(0) || cluster.ledger.HasIdlePods() ||
      cluster.ledger.HasBorrowers())
    note(NewsOfPreemption(reader, pending.pod));
  // The scheduler sees the nodes and pods that this user may not.
  if (explanation.cause.reason == Reason::kUnschedulable) note(NewsOfCards(reader, pending.pod));
  return explanation;
}

JsonObject ToJson(const Explanation& explanation) {
  JsonArray groups;
  for (const auto& [cause, nodes] : explanation.groups) {
    groups.push_back({{"reason", ToString(cause.reason)},
                      {"cause", cause.advice.cause},
                      {"remedy", cause.advice.remedy},
                      {"nodes", JsonArray(nodes.begin(), nodes.end())}});
  }
  JsonArray holdings;
  for (const Holding& holding : explanation.holdings) holdings.push_back(HoldingJson(holding));
  JsonObject json = {{"kind", explanation.kind},
                     {"namespace", explanation.ns},
                     {"name", explanation.name},
                     {"state", explanation.state},
                     {"reason", ToString(explanation.cause.reason)},
                     {"cause", explanation.cause.advice.cause},
                     {"remedy", explanation.cause.advice.remedy},
                     {"node", explanation.node},
                     {"nodeGroups", std::move(groups)},
                     {"holdings", std::move(holdings)},
                     {"notes", JsonArray(explanation.notes.begin(), explanation.notes.end())}};
  for (const auto& [pod, node, cards] : explanation.moves) {
    json.emplace("moves", JsonArray())
        .first->value()
        .as_array()
        .emplace_back(
            JsonObject{{"pod", pod}, {"node", node}, {"cards", JsonArray(cards.begin(), cards.end())}});
  }
  if (explanation.copies > 0) {
    json["pods"] = explanation.copies;
    json["podsFitting"] = explanation.copies_fitting;
  }
  return json;
}

}  // namespace gpuslice::diagnose

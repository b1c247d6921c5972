#include "api/card_layout.h"
#include "report/status.h"

namespace gpuslice::report {
namespace {

// For a figure that follows from the bookings of all pods.
Json IfKnown(const Status& status, Json figure) { return status.knows_all_pods ? std::move(figure) : Json(); }

JsonObject TotalsJson(const Status& status, const Totals& totals) {
  JsonObject closed;
  for (const auto& [state, count] : totals.closed_by_state) closed[ToString(state)] = count;
  return {{"cards", totals.cards},
          {"closedCards", totals.closed},
          {"closedCardsByState", std::move(closed)},
          {"overbookedCards", totals.overbooked},
          {"sizeBytes", totals.size.count()},
          {"bookedBytes", IfKnown(status, totals.booked.count())},
          {"visibleBookedBytes", totals.booked.count()},
          {"freeBytes", IfKnown(status, totals.free.count())},
          {"scatteredBytes", IfKnown(status, totals.scattered.count())},
          {"largestFitBytes", IfKnown(status, totals.largest_fit.count())},
          {"largestFitNode", status.knows_all_pods ? totals.largest_fit_node : ""}};
}

Json CardJson(const Status& status, const CardView& view) {
  JsonArray pods;
  for (const PodSlice& slice : view.slices) {
    pods.push_back({{"namespace", slice.ns},
                    {"name", slice.name},
                    {"bookedBytes", slice.booked.memory.count()},
                    {"computePercent", slice.booked.compute},
                    {"usedBytes", BytesOrNull(slice.used)},
                    {"peakBytes", BytesOrNull(slice.peak)},
                    {"cardIsKnown", slice.card_is_known}});
    AddGpuTime(slice.time, pods.back().as_object());
    if (!slice.instances.empty())
      pods.back().as_object()["migInstances"] = JsonArray(slice.instances.begin(), slice.instances.end());
  }
  JsonObject json = {{"index", view.card.index},
                     {"minor", view.card.minor},
                     {"uuid", view.card.id},
                     {"model", ModelOf(view.card)},
                     {"health", HealthOf(view.state)},
                     {"state", ToString(view.state)},
                     {"fault", view.card.fault},
                     {"remedy", view.card.remedy},
                     {"cordonReason", view.card.cordon_reason},
                     {"foreignBytes", view.card.foreign.count()},
                     {"sizeBytes", view.card.size.count()},
                     {"bookedBytes", IfKnown(status, view.booked.memory.count())},
                     {"visibleBookedBytes", view.booked.memory.count()},
                     {"computePercent", IfKnown(status, view.booked.compute)},
                     {"usedBytes", BytesOrNull(view.used)},
                     {"busyPercent", view.busy_ratio ? Json(Percent(*view.busy_ratio)) : Json()},
                     {"pods", std::move(pods)}};
  if (IsMig(view.card)) json["mig"] = WriteMig(view.card.mig);
  if (view.card.numa_node >= 0) json["numaNode"] = view.card.numa_node;
  JsonArray links;
  for (const auto& [index, link] : view.links)
    links.push_back({{"index", index}, {"nvlinks", link.nvlinks}, {"pcie", ToString(link.pcie)}});
  if (!links.empty()) json["links"] = std::move(links);
  return json;
}

}  // namespace

void AddGpuTime(const std::optional<GpuTime>& time, JsonObject& json) {
  json["gpuSeconds"] = time ? Json(std::llround(time->busy_seconds)) : Json();
  json["busyPercent"] = time ? Json(Percent(time->busy_ratio)) : Json();
  json["idleSeconds"] = time ? Json(time->idle_seconds) : Json();
}

Json ToJson(const Status& status) {
  JsonObject summary = TotalsJson(status, status.capacity.all);
  summary["nodesWithCards"] = status.capacity.nodes;
  summary["namespaceBookedBytes"] = BytesOrNull(status.booked_by_namespace);
  summary["nodes"] = status.nodes_selected;
  summary["waitingPods"] = status.waiters_selected;
  summary["yardstickBytes"] = status.capacity.yardstick.count();
  JsonArray models;
  for (const auto& [model, totals] : status.capacity.by_model) {
    models.emplace_back(TotalsJson(status, totals)).as_object()["model"] = model;
  }
  JsonArray nodes;
  for (const NodeView& node : status.nodes) {
    JsonArray cards;
    for (const CardView& card : node.cards) cards.push_back(CardJson(status, card));
    JsonArray left_out;
    for (const Card& card : node.left_out) {
      left_out.push_back({{"index", card.index},
                          {"uuid", card.id},
                          {"model", card.model},
                          {"fault", card.fault},
                          {"remedy", card.remedy}});
    }
    nodes.push_back({{"name", node.name},
                     {"problem", node.problem},
                     {"largestFitBytes", IfKnown(status, node.largest_fit.count())},
                     {"cards", std::move(cards)},
                     {"leftOut", std::move(left_out)}});
  }
  JsonArray waiting;
  for (const Waiter& waiter : status.waiters) {
    waiting.push_back({{"namespace", waiter.ns},
                       {"name", waiter.name},
                       {"reason", ToString(waiter.reason)},
                       {"message", waiter.advice.Text()},
                       {"keptRoom", waiter.kept}});
  }
  JsonArray teams;
  for (const Team& team : status.teams) teams.push_back(ToJson(team));
  return {{"summary", std::move(summary)}, {"models", std::move(models)},
          {"nodes", std::move(nodes)},     {"teams", std::move(teams)},
          {"waiting", std::move(waiting)}, {"notes", JsonArray(status.notes.begin(), status.notes.end())}};
}

}  // namespace gpuslice::report

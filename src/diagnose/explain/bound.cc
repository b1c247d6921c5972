#include "diagnose/explain/bound.h"

#include <fmt/format.h>

#include "api/admission.h"
#include "api/mobility.h"
#include "api/pod.h"
#include "api/records.h"
#include "api/resize.h"
#include "base/text.h"
#include "diagnose/explain/admission_failure.h"
#include "diagnose/explain/pod_events.h"
#include "diagnose/explain/start_failure.h"
#include "diagnose/state/own_objects.h"
#include "diagnose/state/own_pods.h"
#include "model/isolation.h"
#include "model/quoted.h"
#include "report/web/usage_client.h"

namespace gpuslice::diagnose {
namespace {

NodeUse UseOn(const ClusterState& cluster, Reader& reader, const std::string& node) {
  const std::string path = ValueOf(AgentPaths(cluster), node);
  if (path.empty()) return {};
  const kube::Reply reply = reader.client().Do(report::UsageCall(path, std::chrono::seconds(3)));
  if (!reply) reader.NoteGap("memory in use is not known: " + kube::Describe(reply.error()));
  return ReadUse(reply.value_or(""), node).value_or(NodeUse());
}

// The agent reports a claim as ENTRY or, where each request has its own limit, as ENTRY/REQUEST.
std::string TenantNameOf(const ContainerRequest& container, const std::string& pod_uid, const NodeUse& use) {
  const auto found = std::ranges::find_if(use.times, [&](const GpuTime& it) {
    return container.IsClaim() && it.pod_uid == pod_uid && container.name.starts_with(it.container + "/");
  });
  return found != use.times.end() ? found->container : container.name;
}

std::vector<Holding> HoldingsOf(const Pod& pod, const Node& node, const Placement& located,
                                const NodeUse& use) {
  std::vector<Holding> holdings;
  for (const ContainerRequest& container : GrantedRequest(pod, node).containers) {
    if (!located.cards.contains(container.name)) continue;
    const std::string tenant = TenantNameOf(container, pod.uid, use);
    for (const Card& card : CardsOf(located, container.name, node)) {
      holdings.push_back({.container = container.name,
                          .card = card,
                          .share = ShareOf(container, card, located, node),
                          .compute = ComputeOf(container, card),
                          .use = FindUse(use.containers, pod.uid, tenant, card.id),
                          .time = FindUse(use.times, pod.uid, tenant, card.id)});
    }
  }
  return holdings;
}

// Events last an hour, and the agent's counts as long as the pod.
std::optional<report::Cause> WhyLimited(const TextMap& events, const std::vector<Holding>& holdings) {
  const std::string said =
      FirstOf({ValueOf(events, "GPUMemoryRefused"), ValueOf(events, "GPUMemoryOverShare")});
  if (!said.empty()) return report::Cause{.reason = Reason::kHitLimit, .advice = ReadQuotedAdvice(said)};
  for (const Holding& holding : holdings) {
    if (!holding.use || holding.use->refusals == 0) continue;
    return Because(
        Reason::kHitLimit,
        fmt::format("container {} was refused GPU memory {}, because its share of {} is {}",
                    holding.container, Counted(static_cast<std::size_t>(holding.use->refusals), "time"),
                    holding.card.id, ToString(holding.share)),
        "ask for more in its resources.limits, or make the program use less");
  }
  return std::nullopt;
}

std::string WhatItHolds(const Pod& pod, const Node* node) {
  if (node == nullptr) return "";
  if (!AsksForGpu(OurPartOf(pod, *node))) return " and holds no share of a GPU";
  const Loads charge = ChargeOf(pod, *node);
  std::vector<std::string> shares;
  for (std::size_t i = 0; i < charge.size(); ++i) {
    const Card& card = node->cards[i];
    if (charge[i] != Load{}) {
      shares.push_back(fmt::format("{} of card {} ({})", ToString(charge[i].memory), report::NumberOf(card),
                                   report::ModelOf(card)));
    }
  }
  return shares.empty() ? "" : " and holds " + Join(shares, ", ");
}

report::Cause WhyCardIsUnknown(const Pod& pod, const Node& node) {
  const std::string cause =
      fmt::format("it runs on {} with no known card, so its share is booked on every card there", pod.node);
  if (pod.record_is_newer)
    return Because(Reason::kCardUnknown, cause, WhyBookedOnEveryCard(pod) + "; " + kRemedyForNewer);
  const Advice flaw = FlawWithoutWebhook(pod.request, node.status_only).advice();
  if (flaw.remedy.empty()) return Because(Reason::kCardUnknown, cause, "create the pod again");
  return Because(Reason::kCardUnknown,
                 fmt::format("{}: it skipped the webhook, without which {}", cause, flaw.cause),
                 flaw.remedy + ", then create the pod again");
}

report::Cause StateOf(const ClusterState& cluster, const Json& object, const Pod& pod, bool card_is_unknown,
                      const std::string& sandbox_message) {
  std::string trouble = TroubleOf(object);
  // Between restarts, and for a sandbox, the container's own state lacks the runtime's error.
  if (const std::string error = StartErrorOf(object, sandbox_message); !trouble.contains(Shorten(error, 400)))
    trouble += ", after the runtime's error: " + Shorten(error, 400);
  const std::string remedy = HasLogs(object) ? "see kubectl logs " + ArgumentsFor(object)
                                             : RemedyWithoutLogs(object, sandbox_message);
  const std::string phase = TextAt(object, "status", "phase");
  if (ToText(At(object, "status")).contains("no-gpu-has-")) {
    return Because(
        Reason::kNoCardChosen,
        fmt::format("gpushare's own plugin on {} found no card booked for it: {}", pod.node, trouble),
        WhySkipped(cluster, object).advice.remedy);
  }
  if (phase == "Succeeded")
    return Because(Reason::kFinished, fmt::format("it has finished on {}, and holds nothing", pod.node));
  if (phase == "Failed") {
    return Because(Reason::kFailed,
                   fmt::format("it has failed on {}, and holds nothing: {}", pod.node,
                               FirstOf({TextAt(object, "status", "message"), trouble, "no reason is given"})),
                   remedy);
  }
  if (card_is_unknown && pod.phase == Phase::kStarted)
    return WhyCardIsUnknown(pod, *cluster.ledger.FindNode(pod.node));
  const std::string holds = card_is_unknown ? "" : WhatItHolds(pod, cluster.ledger.FindNode(pod.node));
  if (phase == "Running" && trouble.empty())
    return Because(Reason::kRunning, fmt::format("it runs on {}{}", pod.node, holds));
  return Because(Reason::kNotStarted,
                 fmt::format("it is bound to {}{}, but {}", pod.node, holds,
                             trouble.empty() ? "that node's kubelet has not started it" : trouble),
                 remedy);
}

void NoteLinks(const Placement& located, const Node& node, Explanation& explanation) {
  for (const auto& [container, ids] : located.cards) {
    std::vector<std::string> pairs;
    for (std::size_t a = 0; a < ids.size(); ++a) {
      for (std::size_t b = a + 1; b < ids.size(); ++b) {
        const std::size_t first = FindCard(node, ids[a]).value_or(0);
        const std::size_t second = FindCard(node, ids[b]).value_or(0);
        if (const Link link = LinkBetween(node, first, second); link != Link()) {
          pairs.push_back(
              fmt::format("{}-{} {}", node.cards[first].index, node.cards[second].index, ToString(link)));
        }
      }
    }
    if (!pairs.empty()) {
      explanation.notes.push_back(
          fmt::format("the links between the cards of container {} are {}", container, FirstFew(pairs, 28)));
    }
  }
}

void NoteClosedCards(Explanation& explanation) {
  for (const Holding& holding : explanation.holdings) {
    if (!TakesPods(holding.card)) {
      explanation.notes.push_back(fmt::format(
          "card {}: {}", report::NumberOf(holding.card),
          holding.card.healthy
              ? fmt::format("it is {}, and takes no new pods", holding.card.cordoned ? "cordoned" : "closed")
              : report::RemarksOn(holding.card).front()));
    }
  }
}

}  // namespace

Explanation ExplainBound(const ClusterState& cluster, Reader& reader, const Json& pod) {
  // Each pod of a shared claim is told all that the claim has.
  const std::string ns = TextAt(pod, "metadata", "namespace");
  const Pod read = JoinClaims(ReadPod(pod), [&](const PodClaim& entry) {
    return ClaimView{.claim = cluster.ledger.FindClaim(ns, entry.claim)};
  });
  Explanation explanation{
      .ns = read.ns, .name = read.name, .state = TextAt(pod, "status", "phase"), .node = read.node};
  if (auto refused = WhyNotAdmitted(cluster, pod)) {
    explanation.cause = std::move(*refused);
    return explanation;
  }
  const Node* node = AsksForGpu(read) ? cluster.ledger.FindNode(read.node) : nullptr;
  const std::optional<Placement> located = node != nullptr ? Locate(read, *node) : std::nullopt;
  if (located) explanation.holdings = HoldingsOf(read, *node, *located, UseOn(cluster, reader, read.node));
  const TextMap events = AsksForGpu(read) ? LatestByReason(EventsOf(reader, read)) : TextMap();
  explanation.cause = StateOf(cluster, pod, read, node != nullptr && !located && !node->cards.empty(),
                              ValueOf(events, kSandboxEvent));
  if (auto failure = WhyCannotStart(cluster, pod, ValueOf(events, kSandboxEvent)))
    explanation.cause = {.reason = Reason::kCannotStart, .advice = std::move(failure->advice)};
  if (explanation.cause.reason == Reason::kNotStarted && events.contains("GPUClaimWaiting"))
    explanation.cause.advice = ReadQuotedAdvice(events.at("GPUClaimWaiting"));
  if (auto limited = WhyLimited(events, explanation.holdings))
    explanation.notes.push_back(std::exchange(explanation.cause, std::move(*limited)).advice.cause);
  if (!AsksForGpu(read)) explanation.notes = AdmitEverySpelling(pod, {}).request.warnings;
  if (events.contains("GPUPlacedByAgent")) {
    explanation.notes.push_back("the node's agent had to choose its card: " +
                                WhySkipped(cluster, pod).advice.Text());
  }
  for (const char* reason :
       {"GPUPreempted", kEvictedForMoveEvent, "GPUMoved", "GPUAssignmentOverridden", "GPUOptionIgnored"}) {
    if (events.contains(reason)) explanation.notes.push_back(events.at(reason));
  }
  if (node != nullptr && node->idle_pods.contains(read.uid)) {
    explanation.notes.emplace_back(
        "it is past its idle timeout, so it is evicted if a waiting pod needs its room");
  }
  if (const auto resize = ReadResizeStatus(pod); resize && resize->state != ResizeStatus::State::kDone)
    explanation.notes.push_back(fmt::format("its resize is not done: {}", Shorten(resize->message, 600)));
  if (const std::string problem = node != nullptr ? report::ProblemOf(*node) : ""; !problem.empty())
    explanation.notes.push_back(fmt::format("{} takes no new GPU pods: {}", read.node, problem));
  NoteClosedCards(explanation);
  if (located) NoteLinks(*located, *node, explanation);
  return explanation;
}

}  // namespace gpuslice::diagnose

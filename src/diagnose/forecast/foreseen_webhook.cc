#include "diagnose/forecast/foreseen_webhook.h"

#include "api/admission.h"
#include "api/pod.h"
#include "api/resources.h"
#include "base/text.h"
#include "base/url.h"
#include "diagnose/state/install.h"
#include "diagnose/state/own_objects.h"
#include "diagnose/state/own_pods.h"

namespace gpuslice::diagnose {

ForeseenWebhook::ForeseenWebhook(const ClusterState& cluster, Reader& reader)
    : client_(reader.client()),
      rules_{.spellings = EverySpelling()},
      hooks_(ReadWebhooks(reader, "the webhook is taken to be installed wherever a dry run cannot show it")) {
  for (const Node* node : cluster.ledger.Nodes()) {
    status_only_.insert_range(node->status_only);
    cards_.Put(*node);
  }
  const std::vector<const Json*> pods = OwnPods(cluster, "webhook");
  knows_routing_ = !pods.empty() || (hooks_ && hooks_->empty());
  if (pods.empty()) return;
  const Json& spec = At(*pods.front(), "spec");
  const auto number = [&](const char* flag) {
    return static_cast<int>(ParseInteger(FlagIn(spec, flag)).value_or(0));
  };
  rules_ = {.spellings = ParseSpellings(FlagIn(spec, "--spellings")).value_or(rules_.spellings),
            .scheduler = FlagIn(spec, "--route-to"),
            .routed_from = SplitList(FlagIn(spec, "--route-from")),
            .runtime_class = FlagIn(spec, "--runtime-class"),
            .hami_defaults = {.mebibytes = number("--hami-default-memory"),
                              .cores = number("--hami-default-cores")},
            .serves_mig_names = FlagIn(spec, "--mig-resource-names") == "true"};
}

ForeseenWebhook::Foreseen ForeseenWebhook::Foresee(const Json& pod) const {
  Foreseen foreseen{.pod = pod, .request = ReadPod(pod).request};
  if (hooks_ && hooks_->empty()) return foreseen;
  const std::string ns = TextAt(pod, "metadata", "namespace");
  if (hooks_ && std::ranges::contains(NamespacesSkippedBy(At(hooks_->front(), "hook")), ns)) {
    foreseen.is_skipped = !foreseen.request.containers.empty();
    foreseen.refusal = webhook::CheckSkippedPod(pod, rules_, status_only_).refusal;
    foreseen.request.flaw = FlawWithoutWebhook(foreseen.request, status_only_);
    return foreseen;
  }
  const Json its_namespace =
      kube::DocumentIn(client_.Do({.path = "/api/v1/namespaces/" + UrlEncode(ns)})).value_or(nullptr);
  const webhook::NamespaceRules its_rules{.default_memory = webhook::DefaultMemoryOf(its_namespace)};
  webhook::Outcome outcome = webhook::PrepareGpuPod(pod, rules_, status_only_, its_rules, cards_);
  if (!outcome.pod.is_null()) foreseen.pod = std::move(outcome.pod);
  foreseen.refusal = std::move(outcome.refusal);
  foreseen.request =
      Admit(webhook::WithDefaults(pod, rules_, its_rules).pod, rules_.spellings, status_only_).request;
  foreseen.request.warnings = std::move(outcome.warnings);
  return foreseen;
}

}  // namespace gpuslice::diagnose

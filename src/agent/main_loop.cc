#include "agent/main_loop.h"

#include "agent/deviceplugin/health_gate.h"
#include "agent/devices/offered_cards.h"
#include "agent/metrics_server.h"
#include "agent/runtime.h"
#include "api/records.h"
#include "base/files.h"
#include "base/flags.h"
#include "base/programs.h"
#include "base/text.h"
#include "base/threads.h"
#include "base/version.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

// An API server that is down must not hold registration up for long: the kubelet may need it to restart pods.
constexpr Duration kPatienceAtStart = 2s;

// Returns false if the agent is told to stop first.
bool WaitBriefly(const std::function<bool()>& is_done) {
  for (const Time limit = Clock::now() + kPatienceAtStart; !is_done() && Clock::now() < limit;) {
    if (WaitForShutdown(10ms)) return false;
  }
  return true;
}

// How the agent finds the pod in Allocate has not been shown to work on older ones.
Result<> CheckKubelet(const SeenNode& seen) {
  if (seen.KubeletMinor().value_or(23) >= 23) return {};
  return FailedError("this node's kubelet is " + seen.kubelet_version + ", and gpuslice needs 1.23 or later",
                     "upgrade it");
}

Result<NodeConfig> CheckOnDemand(const NodeConfig& choices, const DeliveryOptions& delivery) {
  using enum DeliveryOptions::Strategy;
  if (choices.on_demand.empty() || (delivery.strategy != kCdiDevices && delivery.strategy != kCdiAnnotations))
    return choices;
  return InvalidError("the node's CDI specification would not list MIG instances that are created on demand",
                      "set --device-list-strategy to envvar, volume-mounts or device-nodes, or list no card "
                      "for MIG on demand");
}

// Volcano's scheduler gives up a node whose handshake goes unseen for a minute, so there a silent watch must
// be noticed sooner than a missed bookmark shows it.
std::chrono::seconds NodeWatchLength(const Spellings& spellings) {
  return spellings.contains(Spelling::kVolcanoVgpu) ? 30s : kube::LongWatch();
}

// They must not be forgotten while the node has no card to offer.
std::vector<Card> CardsAwaitingReset(Node recorded) {
  recorded.cards.append_range(recorded.left_out);
  std::erase_if(recorded.cards, [](const Card& card) { return card.healthy || card.reset_id.empty(); });
  return std::move(recorded.cards);
}

bool SomePodIsArriving(const NodeState& state) {
  return std::ranges::any_of(state.Take().pods, [](const auto& entry) {
    return HoldsBooking(entry.second.pod) && entry.second.pod.phase == Phase::kWaiting;
  });
}

// Under the legacy hook, a cgroup update takes the cards from a container until it is started again.
bool NeedsNewContainer(const AgentRuntime& runtime) {
  return runtime.cards().IsNvmlDown() && !Environment("KUBERNETES_SERVICE_HOST").empty();
}

void ReportMistake(const Result<NodeConfig>& choices, log::RecurringProblem& mistake) {
  if (choices) {
    mistake.Clear();
  } else {
    mistake.Report(choices.error().Text() + "; going on as before");
  }
}

class MainLoop {
 public:
  MainLoop(const Settings& settings, kube::Config config)
      : settings_(settings),
        login_(std::make_shared<kube::Login>(std::move(config))),
        metrics_server_(settings),
        publisher_(login_, settings.node_name, NodeWatchLength(settings.spellings)) {}

  int Run() {
    if (!WaitBriefly([&] { return publisher_.Seen().has_value(); })) return 0;
    while (true) {
      const std::optional<Setup> setup = WaitForCards();
      if (!setup) return 0;
      if (const std::optional<int> status = Serve(*setup)) return *status;
      log::Info("offering the cards afresh, because they or the node's annotations have changed");
    }
  }

 private:
  struct Setup {
    NodeConfig choices;
    DiscoveryOptions discovery;
    Node node;
    Node recorded;             // As the last agent left it.
    std::optional<Pods> pods;  // None if the API server does not answer.
    ClaimGrants claims;
  };

  [[nodiscard]] SeenNode Seen() const { return publisher_.Seen().value_or(SeenNode{}); }

  [[nodiscard]] Result<NodeConfig> ChoicesUnder(const TextMap& annotations) const {
    return Overridden(settings_.choices, annotations).and_then([&](const NodeConfig& choices) {
      return CheckOnDemand(choices, settings_.delivery);
    });
  }

  [[nodiscard]] Node NodeWith(std::vector<Card> cards) const {
    return {.name = settings_.node_name,
            .cards = std::move(cards),
            .units = settings_.units,
            .has_agent = true,
            .spellings = settings_.spellings,
            .agent_version = std::string(Version()),
            .agent_address = metrics_server_.Address(),
            .agent_pod = settings_.pod};
  }

  [[nodiscard]] Result<Setup> SetUp(const NodeConfig& choices) const {
    Setup setup{.choices = choices, .discovery = settings_.discovery, .node = NodeWith({})};
    setup.discovery.reserve = choices.reserve;
    // A card that has been taken back stays as it was until our instances are gone from it.
    const std::set<std::string> with_instances =
        InstanceStore(settings_.limits.folder, settings_.node_name).Cards();
    setup.discovery.on_demand = choices.on_demand;
    setup.discovery.on_demand.append_range(with_instances);
    Result<Discovery> found = DiscoverCards(setup.discovery);
    if (!found) return std::unexpected(found.error());
    setup.recorded = RecordedNode(Seen().annotations);
    const LinksByUuid links = std::move(found->links);
    MergeFoundCards(std::move(*found), setup.recorded, setup.node);
    setup.node.agent_is_away = setup.recorded.agent_is_away;
    kube::Client client(login_);
    if (auto list = kube::ListAs<NodePod>(client, kube::PodsOnNode(setup.node.name), kPatienceAtStart,
                                          NodePodReader(setup.node)))
      setup.pods = ByUid(std::move(*list));
    // Also without --dra, since the pods of an earlier agent's claims may still run.
    setup.claims = ClaimStore(settings_.limits.folder, settings_.cdi_folder).Load();
    ApplyNodeConfig(choices, setup.pods.transform([&](const Pods& pods) {
      return BusyCards({.pods = pods, .claims = setup.claims}, setup.node);
    }),
                    with_instances, setup.node);
    MergeLinks(links, setup.recorded, setup.node);
    if (setup.node.cards.empty())
      return FailedError("every card is excluded", "exclude fewer, or take the agent off this node");
    for (const Card& card : setup.node.cards) log::Info(Describe(card));
    for (const Card& card : setup.node.left_out) log::Warn(DescribeLeftOut(card));
    return setup;
  }

  // Returns none if the agent is told to stop first.
  std::optional<Setup> WaitForCards() {
    log::RecurringProblem trouble("the cards can be offered now");
    while (true) {
      Result<Setup> setup = ChoicesUnder(Seen().annotations).and_then([&](const NodeConfig& choices) {
        return SetUp(choices);
      });
      if (setup) {
        trouble.Clear();
        return std::move(*setup);
      }
      trouble.Report("not ready, and trying again every 2 s: " + setup.error().Text());
      metrics_server_.SetWhyNotReady(setup.error().Text());
      Node node = NodeWith({});
      node.fault = Flaw(setup.error().cause, setup.error().remedy);
      node.lacks_nvml = setup.error().code == Error::Code::kNotFound;
      node.left_out = CardsAwaitingReset(RecordedNode(Seen().annotations));
      if (publisher_.HasListed()) publisher_.Publish({.node = std::move(node)});
      if (WaitForShutdown(2s)) return std::nullopt;
    }
  }

  // A pod that reaches the kubelet while no plugin is registered fails, so it first stops their coming and
  // serves those on their way. Returns false if the agent is told to stop meanwhile.
  bool StepAway(AgentRuntime& runtime, const NodeState& state) {
    constexpr Duration kBindsInFlight = 250ms;
    runtime.SayAway();
    return WaitBriefly([&] { return publisher_.WhyNotPublished().empty(); }) &&
           !WaitForShutdown(kBindsInFlight) && WaitBriefly([&] { return !SomePodIsArriving(state); });
  }

  static bool IsTimeToStartAfresh(const Setup& setup, const NodeConfig& choices, const AgentRuntime& runtime,
                                  const NodeState& state) {
    if (runtime.cards().HaveCardsChanged()) return state.KnowsPods() && !SomePodIsArriving(state);
    const auto is_leaving = [&](const Card& card) { return IsLeaving(card, choices); };
    if (!state.KnowsPods() ||
        (choices == setup.choices && std::ranges::none_of(setup.node.cards, is_leaving)))
      return false;
    std::set<std::string> busy = BusyCards(state.Take(), setup.node);
    busy.merge(runtime.mig().CardsInUse());
    const auto can_leave = [&](const Card& card) { return is_leaving(card) && !busy.contains(card.id); };
    return !SomePodIsArriving(state) &&
           (choices != setup.choices || std::ranges::any_of(setup.node.cards, can_leave));
  }

  // An agent that has started without the API server may be offering cards that are broken or excluded.
  void PublishOnceSure(AgentRuntime& runtime, const Setup& setup) const {
    if (runtime.cards().KnowsHistory() && ChoicesUnder(Seen().annotations) == setup.choices)
      runtime.StartPublishing();
  }

  [[nodiscard]] std::optional<FileIdentity> Kubelet() const {
    return IdentifyFile(KubeletSocketIn(settings_.device_plugin_folder));
  }

  [[nodiscard]] Result<Offers> OffersNow(const Node& node, const std::optional<Pods>& pods,
                                         bool ids_go_in_pods) const {
    return Recover(ReadCheckpoint(settings_.device_plugin_folder).value_or(Checkpoint{}), pods, node)
        .transform([&](const Recovery& recovery) {
          return OffersFor(node, settings_.sharers_per_card, recovery, ids_go_in_pods);
        });
  }

  // One round of serving and publishing. Returns the node's settings as they are now.
  Result<NodeConfig> Tend(AgentRuntime& runtime, const Setup& setup,
                          const std::optional<FileIdentity>& kubelet, log::RecurringProblem& mistake) {
    const Result<> tended = runtime.Tend(kubelet);
    const std::string trouble = tended ? publisher_.WhyNotPublished() : tended.error().Text();
    // A node that is deleted takes its annotations with it, and that is no choice of the operator's.
    const std::optional<SeenNode> seen = publisher_.Seen();
    Result<NodeConfig> choices = seen ? ChoicesUnder(seen->annotations) : setup.choices;
    ReportMistake(choices, mistake);
    PublishOnceSure(runtime, setup);
    metrics_server_.SetWhyNotReady(choices ? trouble : choices.error().Text());
    return choices;
  }

  // Returns the exit status, or none when the cards are to be offered afresh.
  std::optional<int> Serve(const Setup& setup) {
    const Node& node = setup.node;
    ResourceHealthFeatureGate gate(login_->config(), settings_.device_plugin_folder, node, setup.recorded);
    bool ids_go_in_pods = gate.IsOn(Kubelet(), publisher_.Seen());
    auto offers = CheckKubelet(Seen()).and_then([&] { return OffersNow(node, setup.pods, ids_go_in_pods); });
    if (!offers) return RefuseSettings(kAgentProgram, offers.error().Text());
    const auto state = std::make_shared<NodeState>(node, setup.claims);
    AgentRuntime runtime(settings_, setup.discovery, login_, publisher_, *state, std::move(*offers),
                         setup.pods);
    if (!WaitBriefly([&] { return runtime.cards().HasHeardOfAll(); })) return 0;
    // Once the kubelet offers the resources, pods are placed by whatever record the node has, so ours goes
    // first.
    PublishOnceSure(runtime, setup);
    if (!WaitBriefly([&] { return publisher_.WhyNotPublished().empty() && runtime.KnowsNamespaces(); }))
      return 0;
    metrics_server_.Show(state);
    log::RecurringProblem mistake("the node's annotations can be read again");
    while (true) {
      const std::optional<FileIdentity> kubelet = Kubelet();
      // In place, because a kubelet that has just started is about to admit its running pods again.
      if (gate.IsOn(kubelet, publisher_.Seen()) != ids_go_in_pods) {
        ids_go_in_pods = !ids_go_in_pods;
        offers = OffersNow(node, state->KnowsPods() ? state->Take().pods : setup.pods, ids_go_in_pods);
        if (!offers) return RefuseSettings(kAgentProgram, offers.error().Text());
        runtime.Replace(std::move(*offers));
      }
      const Result<NodeConfig> choices = Tend(runtime, setup, kubelet, mistake);
      if (NeedsNewContainer(runtime)) {
        log::Error("NVML no longer starts in this container; exiting, so that the kubelet starts it again");
        StepAway(runtime, *state);
        return 1;
      }
      const bool starts_afresh = choices && IsTimeToStartAfresh(setup, *choices, runtime, *state);
      if (!starts_afresh && !WaitForShutdown(100ms)) continue;
      return StepAway(runtime, *state) && starts_afresh ? std::nullopt : std::optional(0);
    }
  }

  const Settings& settings_;
  const std::shared_ptr<kube::Login> login_;
  MetricsServer metrics_server_;
  NodePublisher publisher_;
};

}  // namespace

int RunAgent(const Settings& settings, kube::Config config) {
  return MainLoop(settings, std::move(config)).Run();
}

}  // namespace gpuslice::agent

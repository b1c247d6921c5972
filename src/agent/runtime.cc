#include "agent/runtime.h"

#include <fmt/format.h>

#include "agent/state/state_files.h"
#include "base/socket_file.h"
#include "base/text.h"
#include "base/threads.h"

namespace gpuslice::agent {

using namespace std::chrono_literals;

AgentRuntime::AgentRuntime(const Settings& settings, const DiscoveryOptions& discovery,
                           const std::shared_ptr<kube::Login>& login, NodePublisher& publisher,
                           NodeState& state, Offers offers, const std::optional<Pods>& pods)
    : settings_(settings),
      publisher_(publisher),
      state_(state),
      client_(login),
      choices_(settings.limits, login, publisher),
      limits_(settings.limits, discovery.reserve > Bytes(), choices_, state_, client_),
      compute_(settings.limits.folder, choices_, state),
      idle_(choices_, state, client_),
      shares_(settings.limits.folder, state),
      mig_({.discovery = discovery,
            .state_folder = settings.limits.folder,
            .boot_id = BootId(),
            .pause = settings.PauseBetweenLooks()},
           state, post_event_, pods),
      delivery_(settings.delivery, state, publisher, limits_, mig_),
      pod_allocator_(settings, login, client_, publisher, state, offers.listed, shares_,
                     std::bind_front(&ContainerDelivery::ForContainer, &delivery_),
                     std::bind_front(&OperatorChoices::WarningsFor, &choices_)),
      cards_(settings, discovery, state, publisher, client_) {
  Begin(std::move(offers));
  if (settings.serves_claims) {
    claims_.emplace(
        settings, login, client_, publisher, state,
        ClaimAllocator::Hooks{
            .deliver = std::bind_front(&ContainerDelivery::ForClaim, &delivery_),
            .between_admissions = std::bind_front(&PodAllocator::BetweenAdmissions, &pod_allocator_),
            .warnings_of = std::bind_front(&OperatorChoices::WarningsFor, &choices_)});
  }
  limits_thread_ = Repeat(100ms, [this] {
    if (!state_.KnowsPods()) return;
    limits_.Tick();
    idle_.Tick();
  });
  cards_thread_ = Repeat(100ms, [this] { cards_.Tick(); });
  if (HasOnDemandCard(state.node()) || !mig_.CardsInUse().empty())
    mig_thread_ = Repeat(100ms, [this] { mig_.Tick(); });
  folder_thread_ = Repeat(100ms, [this] {
    limits_.TendFolder();
    if (choices_.KnowsNamespaces()) compute_.Tick();
  });
}

AgentRuntime::~AgentRuntime() {
  Withdraw();  // First, so that an Allocate in flight can still reach the API server.
  client_.Stop();
}

void AgentRuntime::Replace(Offers offers) {
  Withdraw();
  Begin(std::move(offers));
  Publish();
}

void AgentRuntime::Begin(Offers offers) {
  oversized_ = std::move(offers.oversized);
  for (Offer& offer : offers.listed) {
    if (!offer.refusal.empty()) {
      log::Warn(offer.refusal);
      post_event_(kube::EventOnNode(state_.node().name, "GPUResourcePaused", offer.refusal));
    } else if (const auto part = std::ranges::find(oversized_, offer.resource, &Oversized::resource);
               part != oversized_.end()) {
      log::Warn(
          fmt::format("offering only {} of the node's {} of {}, which is all that the kubelet can list, "
                      "until no pod here asks for it; drain the node to offer it all",
                      offer.ids.size(), part->amount, offer.resource));
    }
    DevicePlugin::Handlers handlers = pod_allocator_.HandlersFor(offer.resource);
    // A paused one registers first, because the kubelet is then slow over each list, and may not wait for it.
    const auto position = offer.refusal.empty() ? plugins_.end() : plugins_.begin();
    plugins_.emplace(position, settings_.device_plugin_folder, std::move(offer), std::move(handlers));
  }
}

void AgentRuntime::Withdraw() {
  // Ours outlasts those that take pods: a node that offers gpushare's resource and none of ours reads as
  // gpushare's own.
  while (!plugins_.empty()) plugins_.pop_back();
}

Result<> AgentRuntime::Tend(const std::optional<FileIdentity>& kubelet) {
  const Flaw fault = WhyNoPodCanStart();
  std::string problem = FirstOf({fault.Text(), TendClaims()});
  if (MoveOversized() || state_.NodeNow() != published_ || fault != published_fault_) Publish();
  if (const auto awaited = std::ranges::find(oversized_, Oversized::Step::kAwaitingKubelet, &Oversized::step);
      awaited != oversized_.end()) {
    problem = awaited->resource +
              " has too many units to list as devices, and is offered again when the kubelet has forgotten "
              "the old ones, within five minutes";
  }
  if (!IdentifyFile(settings_.pod_resources_socket)) {
    problem = "there is no " + settings_.pod_resources_socket +
              ", by which the agent finds the pod that it serves; mount the kubelet's pod-resources folder, "
              "or set --pod-resources-socket";
  }
  bool is_registered = true;
  // None waits for another, because a kubelet that has restarted admits its pods again after a second.
  for (DevicePlugin& plugin : plugins_) plugin.Tend(kubelet);
  for (const DevicePlugin& plugin : plugins_) {
    if (std::string why = plugin.WhyNotInUse(); !why.empty()) {
      problem = std::move(why);
      is_registered = false;
    }
  }
  if (is_registered && std::exchange(is_away_, false)) Publish();
  if (!problem.empty()) {
    trouble_.Report(problem);
    return FailedError(problem);
  }
  trouble_.Clear();
  problem = pod_allocator_.WhyPodsAreNotKnown();
  if (problem.empty() && !cards_.HasHeardOfAll()) problem = "NVML has not answered for every card yet";
  return problem.empty() ? Result<>() : FailedError(problem);
}

std::string AgentRuntime::TendClaims() {
  if (!claims_) return "";
  std::string problem = claims_->Tend();
  if (std::exchange(serves_claims_, problem.empty()) != problem.empty()) Publish();
  return problem;
}

void AgentRuntime::SayAway() {
  is_away_ = true;
  Publish();
}

void AgentRuntime::StartPublishing() {
  if (!std::exchange(may_publish_, true)) Publish();
}

Flaw AgentRuntime::WhyNoPodCanStart() const {
  return limits_.WhyFolderIsUnusable().Or(WhyNoCardCanBeDelivered(settings_.delivery));
}

void AgentRuntime::Publish() {
  if (!may_publish_) return;
  Node now = published_ = state_.NodeNow();
  now.fault = published_fault_ = WhyNoPodCanStart();
  now.agent_is_away = is_away_ || !now.fault.empty();
  now.serves_claims = serves_claims_;
  publisher_.Publish(PublicationOf(std::move(now), settings_.sharers_per_card, oversized_));
}

bool AgentRuntime::MoveOversized() {
  if (oversized_.empty() || Clock::now() < next_move_) return false;
  next_move_ = Clock::now() + 2s;
  for (Oversized& oversized : oversized_) {
    auto& [resource, amount, step] = oversized;
    if (oversized.IsListed() && !IsInUse(resource)) {
      plugins_.remove_if([&](const DevicePlugin& plugin) { return plugin.resource() == resource; });
      step = Oversized::Step::kAwaitingKubelet;
    } else if (step == Oversized::Step::kAwaitingKubelet && KubeletHasForgotten(resource)) {
      step = Oversized::Step::kInStatus;
    }
  }
  return true;
}

bool AgentRuntime::IsInUse(const std::string& resource) const {
  return !state_.KnowsPods() || std::ranges::any_of(state_.Take().pods, [&](const auto& entry) {
    return HoldsBooking(entry.second.pod) && DevicesOf(entry.second.pod.request).contains(resource);
  });
}

bool AgentRuntime::KubeletHasForgotten(const std::string& resource) const {
  const auto checkpoint = ReadCheckpoint(settings_.device_plugin_folder);
  // Listing its pods makes the kubelet free the devices of those that have ended.
  return checkpoint && !checkpoint->registered.contains(resource) &&
         ListKubeletPods(settings_.pod_resources_socket);
}

}  // namespace gpuslice::agent

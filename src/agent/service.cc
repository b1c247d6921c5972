#include "agent/service.h"

#include <format>

#include "agent/program.h"
#include "agent/socket_file.h"
#include "base/threads.h"
#include "dialect/gpushare.h"

namespace gpuslice::agent {

using namespace std::chrono_literals;

Service::Service(const Settings& settings, const std::shared_ptr<kube::Login>& login,
                 NodePublisher& publisher, NodeState& state, Offers offers)
    : settings_(settings),
      publisher_(publisher),
      oversized_(std::move(offers.oversized)),
      state_(state),
      client_(login),
      warden_(settings.confinement, login, state_, publisher, client_),
      allocator_(state_, client_, settings.pod_resources_socket,
                 std::chrono::seconds(settings.allocate_seconds),
                 std::bind_front(&Service::DeliveryFor, this)),
      volcano_(state_.node(), publisher, client_),
      keeper_(state_, client_, volcano_, settings.confinement.allows_opt_out),
      cards_(settings, state, publisher, client_) {
  for (Offer& offer : offers.listed) {
    if (const auto part = std::ranges::find(oversized_, offer.resource, &Oversized::resource);
        part != oversized_.end()) {
      log::Warn(
          std::format("offering only {} of the node's {} of {}, which is all that the kubelet can list, "
                      "until no pod here asks for it; drain the node to offer it all",
                      offer.ids.size(), part->amount, offer.resource));
    }
    const auto recover = [this, resource = offer.resource] { Recover(resource); };
    recover();  // Before the watch starts, or the keeper would take running pods' annotations at their word.
    plugins_.emplace_back(
        settings.device_plugin_folder, std::move(offer),
        DevicePlugin::Handlers{.allocate = std::bind_front(&Allocator::Allocate, &allocator_),
                               .before_registering = recover});
  }
  watcher_.emplace(login, kube::PodsOnNode(state.node().name), kWatchLength, state_.Subscriber());
  keeper_thread_ = Repeat(100ms, [this] {
    keeper_.Tick();
    volcano_.Tick();
    if (WhyPodsAreNotKnown().empty()) warden_.Tick();
  });
  cards_thread_ = Repeat(0ms, [this] { cards_.Tick(); });
}

Service::~Service() {
  // First, so that an Allocate in flight can still reach the API server. Ours goes last: a node that offers
  // gpushare's resource and none of ours reads as gpushare's own.
  while (!plugins_.empty()) plugins_.pop_back();
  client_.Stop();
}

Result<> Service::Tend() {
  const bool has_moved = MoveOversized();
  if (const Node now = state_.NodeNow(); has_moved || now.cards != published_cards_) {
    published_cards_ = now.cards;
    publisher_.Publish(PublicationOf(now, settings_.sharers_per_card, oversized_));
  }
  std::string problem;
  if (const auto awaited = std::ranges::find(oversized_, Oversized::Step::kAwaitingKubelet, &Oversized::step);
      awaited != oversized_.end()) {
    problem = awaited->resource +
              " has grown too large to list as devices, and is offered again when the kubelet has forgotten "
              "the old ones, within five minutes";
  }
  if (!IdentifyFile(settings_.pod_resources_socket)) {
    problem = "there is no " + settings_.pod_resources_socket +
              ", by which the agent finds the pod that it serves; mount the kubelet's pod-resources folder, "
              "or set --pod-resources-socket";
  }
  for (DevicePlugin& plugin : plugins_) {
    if (const Result<> tended = plugin.Tend(); !tended) problem = tended.error();
  }
  if (!problem.empty()) {
    trouble_.Report(problem);
    return std::unexpected(problem);
  }
  trouble_.Clear();
  problem = WhyPodsAreNotKnown();
  return problem.empty() ? Result<>() : std::unexpected(problem);
}

Result<Delivery> Service::DeliveryFor(const Pod& pod, const ContainerRequest& container,
                                      const Placement& located) const {
  Delivery delivery = Deliver(container, located, state_.node(), settings_.delivery);
  if (container.spelling == Spelling::kGpushare &&
      ValueOf(publisher_.Seen().value_or(SeenNode{}).labels, gpushare::kIsolationOffLabel) == "true") {
    delivery.variables[gpushare::kIsolationOff] = "true";
  }
  return warden_.Admit(pod, container, located, delivery).transform([&] { return std::move(delivery); });
}

void Service::Recover(const std::string& resource) {
  const auto checkpoint = ReadCheckpoint(settings_.device_plugin_folder);
  if (!checkpoint) {
    log::Debug("going by the pods' annotations alone: " + checkpoint.error());
    return;
  }
  state_.ChangeGrants([&](Grants& grants) {
    RecoverGrants(grants, checkpoint->replies, resource, state_.node(), Clock::now());
  });
}

std::string Service::WhyPodsAreNotKnown() const { return watcher_ ? watcher_->WhyNotLoaded() : "starting"; }

bool Service::MoveOversized() {
  if (oversized_.empty() || Clock::now() < next_move_) return false;
  next_move_ = Clock::now() + 2s;
  for (auto& [resource, amount, step] : oversized_) {
    if (step == Oversized::Step::kListedInPart && !IsInUse(resource)) {
      plugins_.remove_if([&](const DevicePlugin& plugin) { return plugin.resource() == resource; });
      step = Oversized::Step::kAwaitingKubelet;
    } else if (step == Oversized::Step::kAwaitingKubelet && KubeletHasForgotten(resource)) {
      step = Oversized::Step::kInStatus;
    }
  }
  return true;
}

bool Service::IsInUse(const std::string& resource) const {
  return !WhyPodsAreNotKnown().empty() || std::ranges::any_of(state_.Take().pods, [&](const auto& entry) {
    return HoldsBooking(entry.second.pod) && DevicesOf(entry.second.pod.request).contains(resource);
  });
}

bool Service::KubeletHasForgotten(const std::string& resource) const {
  const auto checkpoint = ReadCheckpoint(settings_.device_plugin_folder);
  // Listing its pods makes the kubelet free the devices of those that have ended.
  return checkpoint && !checkpoint->registered.contains(resource) &&
         ListKubeletPods(settings_.pod_resources_socket);
}

}  // namespace gpuslice::agent

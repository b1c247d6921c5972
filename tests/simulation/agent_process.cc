#include "simulation/agent_process.h"

namespace gpuslice::simulation {
namespace {

Node NodeOf(const std::string& name, const Gibibytes& cards) {
  Node node{.name = name, .has_agent = true};
  for (const auto& [id, size] : cards) {
    const int index = static_cast<int>(node.cards.size());
    node.cards.push_back({.id = id, .index = index, .minor = index, .model = "T4", .size = GiB(size)});
  }
  return node;
}

agent::Offers BareOffers() {
  agent::Offers offers;
  for (const char* resource : {kGpus, kGpushareMemory}) offers.listed.push_back({.resource = resource});
  return offers;
}

}  // namespace

// The model kubelet is found by its node's name in place of a path.
AgentProcess::AgentProcess(const std::string& node, const Gibibytes& cards, agent::ShareStore& shares,
                           std::function<void()> offer_to_kubelet)
    : settings_{.device_plugin_folder = node, .pod_resources_socket = node},
      login_(Network::LoginFor(node)),
      state_(NodeOf(node, cards)),
      offers_(BareOffers()),
      publisher_(login_, node),
      client_(login_),
      main_([this, &shares, offer = std::move(offer_to_kubelet)] { Run(shares, offer); }) {}

AgentProcess::~AgentProcess() { client_.Stop(); }

void AgentProcess::Run(agent::ShareStore& shares, const std::function<void()>& offer_to_kubelet) {
  Task::Pause(World().Between(20ms, 300ms));
  pod_allocator_.emplace(
      settings_, login_, client_, publisher_, state_, offers_.listed, shares,
      [this](const agent::NodePod&, const ContainerRequest& container, const Placement& located) {
        return agent::Deliver(container, located, state_.node(), {}, {});
      },
      [](const Pod&) { return std::vector<std::string>(); });
  for (std::optional<Node> published; Sleep({}, 100ms); offer_to_kubelet()) {
    if (const Node now = state_.NodeNow(); std::exchange(published, now) != now)
      publisher_.Publish(agent::PublicationOf(now, kDefaultSharers, {}));
  }
}

void AgentProcess::BeforeRegistering() {
  if (!pod_allocator_) return;
  for (const agent::Offer& offer : offers_.listed)
    pod_allocator_->HandlersFor(offer.resource).before_registering();
}

void AgentProcess::Allocate(const agent::AllocateCall& call, const Done& done) {
  is_allocating_ = true;
  allocating_.emplace([this, call, done] {
    Result<agent::Delivery> delivery = pod_allocator_.value().HandlersFor(call.resource).allocate(call);
    is_allocating_ = false;
    done(std::move(delivery));
  });
}

}  // namespace gpuslice::simulation

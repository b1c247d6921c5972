#include "simulation/agent_process.h"

#include "agent/mig/instance_delivery.h"
#include "base/text.h"
#include "simulation/claim_files.h"
#include "simulation/mig_cards.h"

namespace gpuslice::simulation {
namespace {

Node NodeOf(const std::string& name, const Gibibytes& cards) {
  Node node{.name = name, .has_agent = true, .serves_claims = true};
  for (const auto& [id, size] : cards) {
    const int index = static_cast<int>(node.cards.size());
    node.cards.push_back({.id = id, .index = index, .minor = index, .model = "T4", .size = GiB(size)});
    if (IsOnDemand(id)) node.cards.back().mig = OnDemandMig(size);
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
AgentProcess::AgentProcess(const std::string& node, const Gibibytes& cards, std::string boot_id,
                           agent::ShareStore& shares, std::function<void()> offer_to_kubelet)
    : settings_{.device_plugin_folder = node, .pod_resources_socket = node},
      boot_id_(std::move(boot_id)),
      login_(Network::LoginFor(node)),
      state_(NodeOf(node, cards), agent::ClaimStore(node, node).Load()),
      offers_(BareOffers()),
      publisher_(login_, node),
      client_(login_),
      main_([this, &shares, offer = std::move(offer_to_kubelet)] { Run(shares, offer); }) {}

AgentProcess::~AgentProcess() { client_.Stop(); }

// As MainLoop does, it goes on without the pods if the API server does not answer.
void AgentProcess::StartMigManager() {
  std::optional<agent::Pods> pods;
  if (auto list = kube::ListAs<agent::NodePod>(client_, kube::PodsOnNode(state_.node().name), 2s,
                                               agent::NodePodReader(state_.node())))
    pods = agent::ByUid(std::move(*list));
  mig_.emplace(agent::MigManager::Options{.boot_id = boot_id_, .pause = 10s}, state_, kube::PosterOn(client_),
               pods);
  tending_instances_ = Repeat(100ms, [this] { mig_.value().Tick(); });
}

void AgentProcess::Run(agent::ShareStore& shares, const std::function<void()>& offer_to_kubelet) {
  Task::Pause(World().Between(20ms, 300ms));
  if (HasOnDemandCard(state_.node())) StartMigManager();
  pod_allocator_.emplace(
      settings_, login_, client_, publisher_, state_, offers_.listed, shares,
      [this](const agent::NodePod& seen, const ContainerRequest& container,
             const Placement& located) -> Result<agent::Delivery> {
        if (agent::NeedsInstances(container, located))
          return agent::DeliverInstances(mig_.value(), seen, container, located, state_.node(), {});
        return agent::Deliver(container, located, state_.node(), {}, {});
      },
      [](const Pod&) { return std::vector<std::string>(); });
  const auto deliver = [](const agent::Tenant& tenant, const agent::ContainerSpec&) {
    return agent::Delivery{
        .variables = {{"CARDS", Join({std::from_range, std::views::keys(tenant.shares)}, ",")}}};
  };
  claim_allocator_.emplace(
      agent::ClaimStore(state_.node().name, state_.node().name), state_, client_,
      agent::ClaimAllocator::Hooks{
          .deliver = deliver,
          .between_admissions = std::bind_front(&agent::PodAllocator::BetweenAdmissions, &*pod_allocator_),
          .warnings_of = [](const Pod&) { return std::vector<std::string>(); }});
  auditing_ = Repeat(1s, [this] { claim_allocator_.value().Audit(); });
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

void AgentProcess::Prepare(const kube::Ref& claim, const std::function<void(std::set<std::string>)>& done) {
  preparing_.emplace([this, claim, done] {
    const bool is_prepared = claim_allocator_.value().Prepare(claim).has_value();
    done(is_prepared ? CardsInCdiSpec(state_.node().name, claim.uid) : std::set<std::string>());
  });
}

void AgentProcess::Unprepare(const kube::Ref& claim, const std::function<void()>& done) {
  preparing_.emplace([this, claim, done] {
    if (claim_allocator_.value().Unprepare(claim)) done();
  });
}

}  // namespace gpuslice::simulation

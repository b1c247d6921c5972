#include "agent/service.h"

#include "agent/program.h"
#include "base/threads.h"

namespace gpuslice::agent {

Service::Service(const Settings& settings, const std::shared_ptr<kube::Login>& login, const Node& node,
                 std::vector<Offer> offers)
    : device_plugin_folder_(settings.device_plugin_folder),
      state_(node),
      client_(login),
      allocator_(state_, client_, settings.pod_resources_socket,
                 std::chrono::seconds(settings.allocate_seconds)),
      keeper_(state_, client_) {
  for (Offer& offer : offers) {
    const auto recover = [this, resource = offer.resource] { Recover(resource); };
    recover();  // Before the watch starts, or the keeper would take running pods' annotations at their word.
    plugins_.emplace_back(
        device_plugin_folder_, std::move(offer),
        DevicePlugin::Handlers{.allocate = std::bind_front(&Allocator::Allocate, &allocator_),
                               .before_registering = recover});
  }
  watcher_.emplace(login, kube::PodsOnNode(node.name), kWatchLength, state_.Subscriber());
  keeper_thread_ = Repeat(std::chrono::milliseconds(100), [this] { keeper_.Tick(); });
}

Service::~Service() {
  plugins_.clear();  // First, so that an Allocate in flight can still reach the API server.
  client_.Stop();
}

Result<> Service::Tend() {
  std::string problem;
  for (DevicePlugin& plugin : plugins_) {
    if (const Result<> tended = plugin.Tend(); !tended) problem = tended.error();
  }
  if (!problem.empty()) {
    trouble_.Report(problem);
    return std::unexpected(problem);
  }
  trouble_.Clear();
  problem = watcher_ ? watcher_->WhyNotLoaded() : "";
  return problem.empty() ? Result<>() : std::unexpected(problem);
}

void Service::Recover(const std::string& resource) {
  const auto replies = ReadCheckpoint(device_plugin_folder_);
  if (!replies) {
    log::Debug("going by the pods' annotations alone: " + replies.error());
    return;
  }
  state_.ChangeGrants(
      [&](Grants& grants) { RecoverGrants(grants, *replies, resource, state_.node(), Clock::now()); });
}

}  // namespace gpuslice::agent

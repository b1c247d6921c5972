#include "agent/dra/dra_plugin.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <proto/dra_plugin.grpc.pb.h>
#include <proto/plugin_registration.grpc.pb.h>

#include <mutex>

#include "api/dra/names.h"
#include "base/log.h"
#include "base/socket_file.h"

namespace gpuslice::agent {
namespace {

namespace kubelet = k8s::io::kubelet::pkg::apis::dra::v1;

class Registration final : public pluginregistration::Registration::Service {
 public:
  grpc::Status GetInfo(grpc::ServerContext* /*context*/, const pluginregistration::Nothing* /*request*/,
                       pluginregistration::PluginInfo* info) override {
    info->set_type("DRAPlugin");
    info->set_name(dra::kDriver);
    info->add_supported_versions("v1.DRAPlugin");
    return grpc::Status::OK;
  }

  grpc::Status NotifyRegistrationStatus(grpc::ServerContext* /*context*/,
                                        const pluginregistration::RegistrationStatus* status,
                                        pluginregistration::Nothing* /*reply*/) override {
    if (status->plugin_registered()) log::Info("registered with the kubelet as the DRA driver gpuslice.io");
    const std::scoped_lock lock(mutex_);
    outcome_ =
        status->plugin_registered()
            ? Result<>()
            : FailedError("the kubelet has refused the DRA plugin: " + status->error(), dra::kRemedyForGate);
    return grpc::Status::OK;
  }

  [[nodiscard]] Result<> outcome() const {
    const std::scoped_lock lock(mutex_);
    return outcome_;
  }

 private:
  mutable std::mutex mutex_;
  Result<> outcome_ = UnavailableError(
      "the kubelet has not asked for the DRA plugin yet",
      "if this lasts, mount the kubelet's plugins_registry folder, or set --plugin-registry-dir");
};

kube::Ref RefOf(const kubelet::Claims::Claim& claim) {
  return {.ns = claim.ns(), .name = claim.name(), .uid = claim.uid()};
}

}  // namespace

class DraPlugin::Endpoint final : public kubelet::DRAPlugin::Service {
 public:
  explicit Endpoint(const DraPlugin& plugin) : plugin_(plugin) {}
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2));
  }

  Result<> Listen() {
    if (auto cleared = ClearSocketPath(plugin_.path_, "--plugin-registry-dir"); !cleared) return cleared;
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("unix:" + plugin_.path_, grpc::InsecureServerCredentials())
                  .RegisterService(this)
                  .RegisterService(&registration_)
                  .BuildAndStart();
    return server_ ? Result<>() : FailedError("cannot listen at " + plugin_.path_, "run the agent as root");
  }

  [[nodiscard]] Result<> outcome() const { return registration_.outcome(); }

  grpc::Status NodePrepareResources(grpc::ServerContext* /*context*/, const kubelet::Claims* request,
                                    kubelet::Prepared* reply) override {
    for (const kubelet::Claims::Claim& claim : request->claims()) {
      kubelet::Prepared::Outcome& outcome = (*reply->mutable_by_uid())[claim.uid()];
      const Result<std::vector<PreparedDevice>> devices = plugin_.handlers_.prepare(RefOf(claim));
      if (!devices) outcome.set_error("gpuslice: " + devices.error().Text());
      for (const PreparedDevice& prepared : devices.value_or(std::vector<PreparedDevice>())) {
        kubelet::Prepared::Device& device = *outcome.add_devices();
        if (!prepared.request.empty()) device.add_request_names(prepared.request);
        device.set_pool_name(plugin_.node_);
        device.set_device_name(prepared.device);
        device.mutable_cdi_device_ids()->Add(prepared.cdi_devices.begin(), prepared.cdi_devices.end());
      }
    }
    return grpc::Status::OK;
  }

  grpc::Status NodeUnprepareResources(grpc::ServerContext* /*context*/, const kubelet::Claims* request,
                                      kubelet::Unprepared* reply) override {
    for (const kubelet::Claims::Claim& claim : request->claims())
      (*reply->mutable_by_uid())[claim.uid()].set_error(ErrorText(plugin_.handlers_.unprepare(RefOf(claim))));
    return grpc::Status::OK;
  }

 private:
  const DraPlugin& plugin_;
  Registration registration_;
  std::unique_ptr<grpc::Server> server_;
};

DraPlugin::DraPlugin(const std::string& folder, std::string node, Handlers handlers)
    : path_(folder + "/" + dra::kDriver + "-reg.sock"),
      node_(std::move(node)),
      handlers_(std::move(handlers)) {}

DraPlugin::~DraPlugin() = default;

// A newer process takes the socket when it starts, and then serves the same claims from the same files.
Result<> DraPlugin::Tend() {
  if (endpoint_ && !IdentifyFile(path_)) endpoint_.reset();
  if (!endpoint_) {
    auto endpoint = std::make_unique<Endpoint>(*this);
    if (auto listening = endpoint->Listen(); !listening) return listening;
    endpoint_ = std::move(endpoint);
  }
  return endpoint_->outcome();
}

}  // namespace gpuslice::agent

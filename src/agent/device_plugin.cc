#include "agent/device_plugin.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <proto/device_plugin.grpc.pb.h>

#include <atomic>
#include <thread>

#include "agent/kubelet.h"
#include "agent/socket_file.h"
#include "base/log.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

void WriteDelivery(const Delivery& delivery, v1beta1::ContainerAllocateResponse& reply) {
  reply.mutable_envs()->insert(delivery.variables.begin(), delivery.variables.end());
  reply.mutable_annotations()->insert(delivery.annotations.begin(), delivery.annotations.end());
  for (const TextMap* mounts : {&delivery.mounts, &delivery.writable_mounts}) {
    for (const auto& [inside, on_host] : *mounts) {
      v1beta1::Mount& mount = *reply.add_mounts();
      mount.set_container_path(inside);
      mount.set_host_path(on_host);
      mount.set_read_only(mounts == &delivery.mounts);
    }
  }
  for (const auto& [inside, on_host] : delivery.devices) {
    v1beta1::DeviceSpec& device = *reply.add_devices();
    device.set_container_path(inside);
    device.set_host_path(on_host);
    device.set_permissions("rw");
  }
  for (const std::string& name : delivery.cdi_devices) reply.add_cdi_devices()->set_name(name);
}

}  // namespace

class DevicePlugin::Endpoint final : public v1beta1::DevicePlugin::Service {
 public:
  Endpoint(const Offer& offer, const Handlers& handlers) : offer_(offer), handlers_(handlers) {}
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() override {
    closing_ = true;
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + 2s);
  }

  Result<> Listen(const std::string& path) {
    if (auto cleared = ClearSocketPath(path); !cleared) return cleared;
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("unix:" + path, grpc::InsecureServerCredentials())
                  .RegisterService(this)
                  .BuildAndStart();
    if (!server_) return std::unexpected("cannot listen at " + path + "; run the agent as root");
    file_ = IdentifyFile(path);
    return {};
  }

  [[nodiscard]] bool Owns(const std::string& path) const { return file_ && IdentifyFile(path) == file_; }
  [[nodiscard]] bool IsWatched() const { return streams_ > 0; }

  grpc::Status GetDevicePluginOptions(grpc::ServerContext* /*context*/, const v1beta1::Empty* /*request*/,
                                      v1beta1::Empty* /*options*/) override {
    return grpc::Status::OK;
  }

  grpc::Status ListAndWatch(grpc::ServerContext* context, const v1beta1::Empty* /*request*/,
                            grpc::ServerWriter<v1beta1::ListAndWatchResponse>* writer) override {
    if (!writer->Write(DeviceList())) return grpc::Status::CANCELLED;
    ++streams_;
    while (!closing_ && !context->IsCancelled()) std::this_thread::sleep_for(100ms);
    --streams_;
    return grpc::Status::OK;
  }

  grpc::Status Allocate(grpc::ServerContext* context, const v1beta1::AllocateRequest* request,
                        v1beta1::AllocateResponse* response) override {
    if (request->container_requests_size() != 1) {
      return {grpc::StatusCode::INVALID_ARGUMENT,
              "gpuslice: send one container in each Allocate, as the kubelet does"};
    }
    v1beta1::ContainerAllocateResponse& reply = *response->add_container_responses();
    if (!offer_.gives_cards) return grpc::Status::OK;
    const Result<Delivery> delivery =
        handlers_.allocate({.resource = offer_.resource,
                            .count = request->container_requests(0).devices_ids_size(),
                            .is_cancelled = [context] { return context->IsCancelled(); }});
    if (!delivery) return {grpc::StatusCode::FAILED_PRECONDITION, "gpuslice: " + delivery.error()};
    WriteDelivery(*delivery, reply);
    return grpc::Status::OK;
  }

 private:
  [[nodiscard]] v1beta1::ListAndWatchResponse DeviceList() const {
    v1beta1::ListAndWatchResponse list;
    for (const std::string& id : offer_.ids) {
      v1beta1::Device* device = list.add_devices();
      device->set_id(id);
      device->set_health("Healthy");
    }
    return list;
  }

  const Offer& offer_;
  const Handlers& handlers_;
  std::atomic<int> streams_ = 0;
  std::atomic<bool> closing_ = false;
  std::optional<FileIdentity> file_;
  std::unique_ptr<grpc::Server> server_;
};

DevicePlugin::DevicePlugin(std::string folder, Offer offer, Handlers handlers)
    : folder_(std::move(folder)), offer_(std::move(offer)), handlers_(std::move(handlers)) {}

DevicePlugin::~DevicePlugin() = default;

Result<> DevicePlugin::Tend() {
  const std::string path = folder_ + "/" + offer_.socket;
  if (endpoint_ && !endpoint_->Owns(path)) {
    // A newer process takes the socket when it starts. Taking it back would have the two fight for ever.
    if (SocketAnswers(path)) {
      return std::unexpected("another process has taken over " + path + "; stop one of the two");
    }
    endpoint_.reset();
    next_registration_ = {};
  }
  if (!endpoint_) {
    auto endpoint = std::make_unique<Endpoint>(offer_, handlers_);
    if (auto listening = endpoint->Listen(path); !listening) return listening;
    endpoint_ = std::move(endpoint);
  }
  if (endpoint_->IsWatched()) return {};
  if (Clock::now() >= next_registration_) {
    if (SocketAnswers(folder_ + "/kubelet.sock")) handlers_.before_registering();
    const Result<> registered = RegisterWithKubelet(folder_, offer_.socket, offer_.resource);
    if (registered) {
      log::Info("registered " + std::to_string(offer_.ids.size()) + " of " + offer_.resource +
                " with the kubelet");
    }
    next_registration_ = Clock::now() + (registered ? 2s : 250ms);
    last_failure_ = registered.error_or("");
  }
  return last_failure_.empty() ? Result<>() : std::unexpected(last_failure_);
}

}  // namespace gpuslice::agent

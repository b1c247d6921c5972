#include "agent/deviceplugin/device_plugin.h"

#include <fmt/format.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <proto/device_plugin.grpc.pb.h>

#include <condition_variable>
#include <mutex>
#include <set>

#include "agent/deviceplugin/kubelet.h"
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

// The kubelet's ListAndWatch calls. Each gets the list once, and then stays open until either side ends it.
class ListStreams {
 public:
  // `message` is sent from where it lies, and must outlive the server.
  grpc::ServerWriteReactor<grpc::ByteBuffer>* Start(const std::string& message) {
    auto* stream = new Stream(*this, message);
    const std::scoped_lock lock(mutex_);
    open_.insert(stream);
    opened_.notify_all();
    return stream;
  }

  [[nodiscard]] bool AreAnyOpen(Duration patience) const {
    std::unique_lock lock(mutex_);
    return opened_.wait_for(lock, patience, [this] { return !open_.empty(); });
  }

  void FinishAll() {
    std::unique_lock lock(mutex_);
    const std::set<Stream*> open = std::exchange(open_, {});
    lock.unlock();
    for (Stream* stream : open) stream->Finish(grpc::Status::OK);
  }

 private:
  // It lives until it has been finished, which whoever takes it out of open_ does.
  class Stream final : public grpc::ServerWriteReactor<grpc::ByteBuffer> {
   public:
    Stream(ListStreams& all, const std::string& message)
        : all_(all), slice_(message.data(), message.size(), grpc::Slice::STATIC_SLICE), buffer_(&slice_, 1) {
      StartWrite(&buffer_);
    }

    void OnCancel() override {
      if (all_.Take(this)) Finish(grpc::Status::CANCELLED);
    }
    void OnDone() override { delete this; }

   private:
    ListStreams& all_;
    grpc::Slice slice_;
    grpc::ByteBuffer buffer_;
  };

  bool Take(Stream* stream) {
    const std::scoped_lock lock(mutex_);
    return open_.erase(stream) > 0;
  }

  mutable std::mutex mutex_;
  mutable std::condition_variable opened_;
  std::set<Stream*> open_;
};

}  // namespace

class DevicePlugin::Endpoint final
    : public v1beta1::DevicePlugin::WithRawCallbackMethod_ListAndWatch<v1beta1::DevicePlugin::Service> {
 public:
  Endpoint(const Offer& offer, const Handlers& handlers) : offer_(offer), handlers_(handlers) {}
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() override {
    streams_.FinishAll();
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + 2s);
  }

  Result<> Listen(const std::string& path) {
    if (auto cleared = ClearSocketPath(path, "--device-plugin-dir"); !cleared) return cleared;
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("unix:" + path, grpc::InsecureServerCredentials())
                  .RegisterService(this)
                  .BuildAndStart();
    if (!server_) return FailedError("cannot listen at " + path, "run the agent as root");
    file_ = IdentifyFile(path);
    return {};
  }

  [[nodiscard]] bool Owns(const std::string& path) const { return file_ && IdentifyFile(path) == file_; }
  [[nodiscard]] bool IsWatched(Duration patience = {}) const { return streams_.AreAnyOpen(patience); }

  grpc::Status GetDevicePluginOptions(grpc::ServerContext* /*context*/, const v1beta1::Empty* /*request*/,
                                      v1beta1::Empty* /*options*/) override {
    return grpc::Status::OK;
  }

  grpc::ServerWriteReactor<grpc::ByteBuffer>* ListAndWatch(grpc::CallbackServerContext* /*context*/,
                                                           const grpc::ByteBuffer* /*request*/) override {
    return streams_.Start(offer_.ids.message());
  }

  grpc::Status Allocate(grpc::ServerContext* context, const v1beta1::AllocateRequest* request,
                        v1beta1::AllocateResponse* response) override {
    if (request->container_requests_size() != 1) {
      return {grpc::StatusCode::INVALID_ARGUMENT,
              "gpuslice: send one container in each Allocate, as the kubelet does"};
    }
    v1beta1::ContainerAllocateResponse& reply = *response->add_container_responses();
    if (!offer_.refusal.empty())
      return {grpc::StatusCode::FAILED_PRECONDITION, "gpuslice: " + offer_.refusal};
    if (!offer_.gives_cards) return grpc::Status::OK;
    const Result<Delivery> delivery =
        handlers_.allocate({.resource = offer_.resource,
                            .count = request->container_requests(0).devices_ids_size(),
                            .is_cancelled = [context] { return context->IsCancelled(); }});
    if (!delivery) return {grpc::StatusCode::FAILED_PRECONDITION, "gpuslice: " + delivery.error().Text()};
    WriteDelivery(*delivery, reply);
    return grpc::Status::OK;
  }

 private:
  const Offer& offer_;
  const Handlers& handlers_;
  ListStreams streams_;
  std::optional<FileIdentity> file_;
  std::unique_ptr<grpc::Server> server_;
};

DevicePlugin::DevicePlugin(std::string folder, Offer offer, Handlers handlers)
    : folder_(std::move(folder)), offer_(std::move(offer)), handlers_(std::move(handlers)) {}

DevicePlugin::~DevicePlugin() = default;

void DevicePlugin::Tend(const std::optional<FileIdentity>& kubelet) {
  failure_ = ErrorText(Listen());
  if (!failure_.empty() || endpoint_->IsWatched() || Clock::now() < next_registration_) return;
  if (IdentifyFile(KubeletSocketIn(folder_)) != kubelet) {
    registered_ = UnavailableError("the kubelet is restarting");
    return;
  }
  if (SocketAnswers(KubeletSocketIn(folder_))) handlers_.before_registering();
  registered_ = RegisterWithKubelet(folder_, offer_.socket, offer_.resource);
  if (registered_)
    log::Info(fmt::format("registered {} of {} with the kubelet", offer_.ids.size(), offer_.resource));
  next_registration_ = Clock::now() + (registered_ ? 2s : 250ms);
  watch_due_ = Clock::now() + (registered_ ? 500ms : 0ms);
}

std::string DevicePlugin::WhyNotInUse() const {
  if (!failure_.empty()) return failure_;
  if (endpoint_->IsWatched(std::chrono::ceil<Duration>(watch_due_ - Clock::now()))) return "";
  // Newer kubelets answer a registration at a path that they are still connected to, and then ignore it.
  if (!registered_) return registered_.error().Text();
  return fmt::format(
      "the kubelet has not asked for the devices of {}; if another plugin ran at {}/{}, stop it",
      offer_.resource, folder_, offer_.socket);
}

Result<> DevicePlugin::Listen() {
  const std::string path = folder_ + "/" + offer_.socket;
  if (endpoint_ && !endpoint_->Owns(path)) {
    // A newer process takes the socket when it starts. Taking it back would have the two fight for ever.
    if (SocketAnswers(path)) {
      return FailedError("another process has taken over " + path, "stop one of the two");
    }
    endpoint_.reset();
    next_registration_ = {};
  }
  if (!endpoint_) {
    auto endpoint = std::make_unique<Endpoint>(offer_, handlers_);
    if (auto listening = endpoint->Listen(path); !listening) return listening;
    endpoint_ = std::move(endpoint);
  }
  return {};
}

}  // namespace gpuslice::agent

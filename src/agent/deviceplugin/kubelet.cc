#include "agent/deviceplugin/kubelet.h"

#include <grpcpp/create_channel.h>
#include <proto/device_plugin.grpc.pb.h>
#include <proto/pod_resources.grpc.pb.h>

#include "base/files.h"

namespace gpuslice::agent {
namespace {

// A new channel for each call never waits out a reconnection back-off after the kubelet has restarted.
std::shared_ptr<grpc::Channel> Connect(const std::string& socket, grpc::ClientContext& context) {
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(5));
  grpc::ChannelArguments arguments;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetMaxReceiveMessageSize(256 << 20);  // List repeats the resource's name for each unit in use.
  return grpc::CreateCustomChannel("unix:" + socket, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

Result<std::vector<ListedPod>> ListKubeletPods(const std::string& socket) {
  grpc::ClientContext context;
  v1::ListPodResourcesResponse response;
  const grpc::Status status =
      v1::PodResourcesLister::NewStub(Connect(socket, context))->List(&context, {}, &response);
  if (!status.ok()) {
    return FailedError("cannot list the kubelet's pods at " + socket + " (" + status.error_message() + ")",
                       "check --pod-resources-socket");
  }
  std::vector<ListedPod> pods;
  for (const v1::PodResources& pod : response.pod_resources()) {
    ListedPod& listed = pods.emplace_back(ListedPod{.ns = pod.ns(), .name = pod.name()});
    for (const v1::ContainerResources& container : pod.containers()) {
      std::set<std::string>& resources = listed.containers[container.name()];
      for (const v1::ContainerDevices& devices : container.devices()) {
        resources.insert(devices.resource_name());
      }
    }
  }
  return pods;
}

Result<Checkpoint> ReadCheckpoint(const std::string& device_plugin_folder) {
  return ReadFile(device_plugin_folder + "/kubelet_internal_checkpoint", 256).and_then(ParseCheckpoint);
}

Result<> RegisterWithKubelet(const std::string& device_plugin_folder, const std::string& socket,
                             const std::string& resource) {
  v1beta1::RegisterRequest request;
  request.set_version("v1beta1");
  request.set_endpoint(socket);
  request.set_resource_name(resource);
  grpc::ClientContext context;
  v1beta1::Empty empty;
  const std::string kubelet = KubeletSocketIn(device_plugin_folder);
  const grpc::Status status =
      v1beta1::Registration::NewStub(Connect(kubelet, context))->Register(&context, request, &empty);
  if (status.ok()) return {};
  if (status.error_code() != grpc::StatusCode::UNAVAILABLE) {
    return FailedError("the kubelet did not register " + resource + " (" + status.error_message() + ")");
  }
  return FailedError("no kubelet answers at " + kubelet, "start it, or check --device-plugin-dir");
}

}  // namespace gpuslice::agent

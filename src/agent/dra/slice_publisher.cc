#include "agent/dra/slice_publisher.h"

#include "api/dra/names.h"
#include "api/dra/resource_slice.h"
#include "base/text.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

constexpr const char* kSlices = "resourceslices";
constexpr Duration kSliceWriteTimeout = 10s;

kube::Collection SlicesOf(const std::string& node) {
  return {.resource = kSlices,
          .field_selector =
              kube::FieldIs("spec.nodeName", node) + "," + kube::FieldIs("spec.driver", dra::kDriver),
          .group = kube::kResourceGroup,
          .is_optional = true};
}

// A node's name can have all the 253 characters that the slice's may.
std::string SliceNameOf(const std::string& node) {
  return node.size() <= 240 ? node + "-" + dra::kDriver : node;
}

}  // namespace

SlicePublisher::SlicePublisher(const std::shared_ptr<kube::Login>& login, const NodeState& state,
                               const NodePublisher& node, kube::Client& client)
    : name_(SliceNameOf(state.node().name)),
      state_(state),
      node_(node),
      client_(client),
      watcher_(login, SlicesOf(state.node().name), kube::LongWatch(),
               kube::SubscribeToAll<Shown>(
                   [this](const Json& slice) {
                     return TextAt(slice, "metadata", "name") == name_ ? std::optional(ShownBy(slice))
                                                                       : std::nullopt;
                   },
                   [this](const std::vector<Shown>& all) {
                     const std::scoped_lock lock(mutex_);
                     shown_ = all.empty() ? Shown() : all.front();
                   })) {}

void SlicePublisher::Tick() {
  const std::optional<SeenNode> seen = Clock::now() >= next_write_ ? node_.Seen() : std::nullopt;
  if (!seen) return;
  next_write_ = Clock::now() + 500ms;
  // kube-scheduler 1.34 needs the placeholders. It is never older than the kubelet, so a later kubelet rules
  // it out.
  JsonObject spec = dra::SliceSpecOf(state_.NodeNow(), /*with_placeholders=*/seen->KubeletMinor() == 34);
  if (const std::scoped_lock lock(mutex_); spec == written_spec_ && shown_ == written_) return;
  const Result<Shown> written = Write(spec, seen->uid);
  // Until the watch shows a write, it looks undone.
  next_write_ = Clock::now() + (written ? 1s : 3s);
  written_spec_ = written ? std::move(spec) : JsonObject();
  written_ = written.value_or(Shown());
  const std::scoped_lock lock(mutex_);
  if (written || written.error().code != Error::Code::kUnavailable || !why_not_published_.empty())
    why_not_published_ = written ? "" : "cannot publish the node's ResourceSlice: " + written.error().Text();
}

std::string SlicePublisher::WhyNotPublished() const {
  const std::scoped_lock lock(mutex_);
  return why_not_published_;
}

SlicePublisher::Shown SlicePublisher::ShownBy(const Json& slice) {
  return {.uid = TextAt(slice, "metadata", "uid"),
          .generation = IntegerOf(At(slice, "metadata", "generation")).value_or(0)};
}

Result<SlicePublisher::Shown> SlicePublisher::Write(JsonObject spec, const std::string& node_uid) {
  spec["pool"].as_object()["generation"] = UnixNanoseconds() / 1'000'000;
  JsonObject metadata = {{"name", name_}};
  metadata["ownerReferences"].emplace_array().emplace_back(JsonObject{{"apiVersion", "v1"},
                                                                      {"kind", "Node"},
                                                                      {"name", state_.node().name},
                                                                      {"uid", node_uid},
                                                                      {"controller", true}});
  const std::string body = ToText(JsonObject{{"apiVersion", kube::kResourceGroup},
                                             {"kind", "ResourceSlice"},
                                             {"metadata", metadata},
                                             {"spec", spec}});
  const auto put = [&](const std::string& query) -> Result<Json> {
    kube::Reply reply = client_.Do({.method = "PATCH",
                                    .path = kube::ResourceGroupPath("", kSlices, name_) + query,
                                    .body = body,
                                    .timeout = kSliceWriteTimeout});
    if (!reply && reply.error().status == 404) {
      reply = client_.Do({.method = "POST",
                          .path = kube::ResourceGroupPath("", kSlices) + query,
                          .body = body,
                          .timeout = kSliceWriteTimeout});
    }
    if (!reply && reply.error().status == 404)
      return FailedError("the API server has no resource.k8s.io/v1", dra::kRemedyForGate);
    if (!reply) return std::unexpected(kube::ErrorOf(reply.error()));
    return kube::DocumentIn(reply);
  };
  // A slice that lost its capacities would have kube-scheduler give each claim a whole card.
  return put("?dryRun=All")
      .and_then([&](const Json& tried) -> Result<Json> {
        if (!dra::AllowsSharing(tried))
          return FailedError("the API server does not let claims share a device", dra::kRemedyForGate);
        return put("");
      })
      .transform(ShownBy);
}

}  // namespace gpuslice::agent

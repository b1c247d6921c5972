#include "simulation/rest.h"

#include <fmt/format.h>

#include "base/text.h"
#include "simulation/claims.h"

namespace gpuslice::simulation {
namespace {

std::unexpected<kube::Failure> Status(int status, std::string message) {
  return std::unexpected(kube::Failure{.status = status, .message = std::move(message)});
}

std::string ListOf(const Store& store, const std::string& path) {
  const Selection selection(path);
  const std::string gang =
      ValueAfter(path, "%2Fgroup%3D");  // Only its members that have succeeded are asked for.
  std::vector<std::string> items;
  for (const auto& [uid, pod] : store.pods()) {
    if (gang.empty() ? selection.Has(*pod) : pod->shape.gang == gang && pod->phase == "Succeeded")
      items.push_back(pod->json);
  }
  for (const auto& [team, quota] : store.quotas()) {
    if (path.contains("/resourcequotas?")) items.push_back(JsonOf(team, quota));
  }
  for (const auto& [name, claim] : store.claims()) {
    if (path.contains("/resourceclaims?")) items.push_back(JsonOf(claim));
  }
  for (const auto& [name, node] : store.nodes()) {
    if (selection.HasNode(name)) items.push_back(ToText(node));
  }
  return fmt::format(R"({{"metadata":{{"resourceVersion":"{}"}},"items":[{}]}})", store.log().size(),
                     Join(items, ","));
}

kube::Reply WriteToPod(Store& store, const ApiPod& pod, const kube::Call& call) {
  const Json body = ParseJson(call.body).value_or(nullptr);
  const auto annotate = [&](ApiPod& edited) {
    for (const auto& member : MembersOf(At(body, "metadata", "annotations"))) {
      edited.annotations[member.key()] = TextOf(member.value());
      if (member.value().is_null()) edited.annotations.erase(member.key());
    }
  };
  const std::string uid =
      FirstOf({TextAt(body, "metadata", "uid"), TextAt(body, "deleteOptions", "preconditions", "uid")});
  if (!uid.empty() && uid != pod.uid)
    return Status(call.method == "PATCH" ? 422 : 409, "another pod has that name");
  const std::string version = TextAt(body, "metadata", "resourceVersion");
  if (!version.empty() && !pod.json.contains(fmt::format(R"("resourceVersion":"{}")", version)))
    return Status(409, "the object has been modified");
  if (call.path.ends_with("/binding")) {
    if (!pod.node.empty() || pod.is_deleting) return Status(409, "the pod is already assigned");
    store.Edit(pod.uid, [&](ApiPod& edited) {
      edited.node = TextAt(body, "target", "name");
      edited.is_unschedulable = false;
      annotate(edited);
    });
  } else if (call.path.ends_with("/eviction")) {
    store.Evict(pod.uid);
  } else if (call.method == "PATCH") {
    store.Edit(pod.uid, annotate);
  }
  return "{}";
}

kube::Reply CallClaim(Store& store, const kube::Call& call) {
  const std::string name = Split(ValueAfter(call.path, "/resourceclaims/"), '/').front();
  if (!store.claims().contains(name)) return Status(404, "not found");
  if (call.method == "GET") return JsonOf(store.claims().at(name));
  const Json body = ParseJson(call.body).value_or(nullptr);
  ApiClaim claim = store.claims().at(name);
  if (TextAt(body, "metadata", "resourceVersion") != std::to_string(claim.version))
    return Status(409, "the object has been modified");
  const std::span<const Json> results = ItemsOf(At(body, "status", "allocation", "devices", "results"));
  if (!results.empty() && !claim.node.empty()) return Status(422, "status.allocation: field is immutable");
  Deallocate(claim);
  for (const Json& result : results) {
    claim.node = TextAt(result, "pool");
    claim.cards.insert("GPU" + TextAt(result, "device").substr(3));
  }
  claim.is_reserved = !ItemsOf(At(body, "status", "reservedFor")).empty();
  store.PutClaim(claim);
  return JsonOf(store.claims().at(name));
}

kube::Reply WriteToNode(Store& store, const kube::Call& call) {
  const std::string name = Split(ValueAfter(call.path, "/nodes/"), '/').front();
  const Json patch = ParseJson(call.body).value_or(nullptr);
  const std::string version = TextAt(patch, "metadata", "resourceVersion");
  if (!version.empty() && version != TextAt(store.nodes().at(name), "metadata", "resourceVersion"))
    return Status(409, "the object has been modified");
  store.PatchNode(name, patch);
  return "{}";
}

}  // namespace

std::string ValueAfter(const std::string& path, std::string_view key) {
  const std::size_t found = path.rfind(key);
  if (found == std::string::npos) return "";
  const std::size_t start = found + key.size();
  return path.substr(start, path.find('&', start) - start);
}

kube::Reply Answer(Store& store, const kube::Call& call) {
  if (call.path.contains("?fieldSelector=")) return ListOf(store, call.path);
  if (call.path.starts_with("/api/v1/nodes/")) return WriteToNode(store, call);
  if (call.path.contains("/resourceclaims/")) return CallClaim(store, call);
  const PodVersion pod = store.Named(Split(ValueAfter(call.path, "/pods/"), '/').front());
  if (!pod) return Status(404, "not found");
  return call.method == "GET" ? pod->json : WriteToPod(store, *pod, call);
}

Selection::Selection(const std::string& path)
    : is_of_pods_(path.contains("/pods?")),
      is_of_nodes_(path.contains("/nodes?")),
      is_of_claims_(path.contains("/resourceclaims?")),
      leaves_out_ended_(path.contains("status.phase")),
      node_(leaves_out_ended_ ? "" : ValueAfter(path, "%3D")) {}

bool Selection::Has(const ApiPod& pod) const {
  return is_of_pods_ && (leaves_out_ended_ ? !HasEnded(pod) : pod.node == node_);
}

bool Selection::HasNode(const std::string& name) const {
  return is_of_nodes_ && (node_.empty() || name == node_);
}

bool Selection::Wants(const Change& change) const {
  if (!change.claim_json.empty()) return is_of_claims_;
  if (!change.after) return HasNode(change.node_name);
  return Has(*change.after) || (change.before && Has(*change.before));
}

std::string Selection::EventOf(const Change& change) const {
  const char* type = change.is_removal ? "DELETED" : "MODIFIED";
  if (change.after && (!change.before || !Has(*change.before))) type = "ADDED";
  if (change.after && (change.is_removal || !Has(*change.after))) type = "DELETED";
  return fmt::format(R"({{"type":"{}","object":{}}})", type,
                     change.after ? change.after->json : change.node_json + change.claim_json);
}

}  // namespace gpuslice::simulation

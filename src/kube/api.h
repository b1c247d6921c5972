#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "kube/client.h"

// The API server's verbs. Names are encoded here, so callers pass them as they came.
namespace gpuslice::kube {

struct Collection {
  std::string resource;  // Such as "pods".
  std::string field_selector;
  std::string ns;  // Empty for all namespaces.
  std::string label_selector;
  std::string group;    // With its version, such as "apps/v1". Empty for the core group.
  int page_size = 100;  // A page is held whole, so a daemon keeps it small.
  // For a few objects that etcd could find only by reading all of their kind. They come in one page.
  bool prefers_cache = false;
  bool is_optional = false;  // That the server lacks it, or does not let us have it, is worth no warning.
};

Collection AllNodes();
Collection OneNode(const std::string& name);
Collection UnfinishedPods();
Collection PodsOnNode(const std::string& name);
Collection ConfigMapsIn(const std::string& ns);
Collection AllQuotas();
Collection AllResourceClaims();

// One term of a field selector.
std::string FieldIs(const std::string& field, const std::string& value);

// The collection's path with its query, to which "&name=value" can be added.
std::string PathOf(const Collection& collection);

// Reads the collection as it is now, a page at a time, and returns its
// resourceVersion. If the server forgets a list half way, it starts again; `on_start` is called before each
// beginning.
std::expected<std::string, Failure> List(Client& client, const Collection& collection,
                                         Duration timeout_per_page, const std::function<void()>& on_start,
                                         const std::function<void(const Json&)>& on_item);

// The same, as the values that `read` makes of the objects. It returns none for one of no interest.
// `version`, if given, gets the list's.
template <class T>
std::expected<std::vector<T>, Failure> ListAs(Client& client, const Collection& collection,
                                              Duration timeout_per_page,
                                              const std::function<std::optional<T>(const Json&)>& read,
                                              std::string* version = nullptr) {
  std::vector<T> items;
  const auto keep = [&](const Json& object) {
    if (auto item = read(object)) items.push_back(std::move(*item));
  };
  return List(
             client, collection, timeout_per_page, [&] { items.clear(); }, keep)
      .transform([&](const std::string& listed_at) {
        if (version != nullptr) *version = listed_at;
        return std::move(items);
      });
}

// An object by name and UID. A write to it fails if another object has taken the name.
struct Ref {
  std::string ns;  // Empty for a node.
  std::string name;
  std::string uid;
};

template <class Object>
Ref RefTo(const Object& object) {
  return {.ns = object.ns, .name = object.name, .uid = object.uid};
}

// Reads a flag's NAMESPACE/NAME. The empty text gives an empty name.
Result<Ref> RefInFlag(std::string_view flag, std::string_view text);

// The reply as a document, for a caller to which one failure is as another.
Result<Json> DocumentIn(const Reply& reply);

// Whether a write to a pod failed because it has gone, has changed, or another pod has its name.
inline bool IsOutdated(const Failure& failure) {
  return failure.status == 404 || failure.status == 409 || failure.status == 422;
}

// Whether the caller may do that. `attributes` is the review's resourceAttributes.
Call ReviewOwnAccess(const JsonObject& attributes);
// For the reply to any access review. A failure allows nothing.
bool IsAllowed(const Reply& reply);

std::string SecretPath(const std::string& ns, const std::string& name);
std::string MutatingWebhooksPath(const std::string& name);
std::string EventsPath(const std::string& ns);
std::string PodPath(const Ref& pod);
inline constexpr const char* kResourceGroup = "resource.k8s.io/v1";
// Of a collection in that group, such as "resourceclaims". `ns` is empty for one that has no namespace.
std::string ResourceGroupPath(const std::string& ns, const std::string& resource,
                              const std::string& name = "");

Call CreatePod(const std::string& ns, const Json& pod, bool is_dry_run);
Call EvictPod(const Ref& pod, bool is_dry_run);
Call DeletePod(const Ref& pod);
Call GetPod(const Ref& pod, Duration timeout);
Call GetResourceClaim(const std::string& ns, const std::string& name, Duration timeout);
// The API server copies the annotations to the pod in the same write.
Call BindPod(const Ref& pod, const std::string& node, const JsonObject& annotations, Duration timeout);
// With a `version` it fails with 409 if the pod has changed since.
Call AnnotatePod(const Ref& pod, const JsonObject& annotations, Duration timeout,
                 const std::string& version = "");
Call PatchNode(const std::string& node, const Json& patch);
Call PatchNodeStatus(const std::string& node, const Json& patch, Duration timeout);

}  // namespace gpuslice::kube

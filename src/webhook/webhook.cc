#include "webhook/webhook.h"

#include "api/node.h"
#include "api/quota.h"
#include "base/files.h"
#include "base/text.h"
#include "base/threads.h"
#include "webhook/review.h"

namespace gpuslice::webhook {

using namespace std::chrono_literals;

Webhook::Webhook(Settings settings, const std::shared_ptr<kube::Login>& login)
    : settings_(std::move(settings)),
      client_(login),
      nodes_(login, kube::AllNodes(), 30s, NodeSubscriber()),
      quotas_(login, kube::AllQuotas(), 30s, QuotaSubscriber()),
      namespaces_(login, {.resource = "namespaces"}, 30s, NamespaceSubscriber()) {
  if (const kube::Ref& secret = settings_.secret_ref; !secret.name.empty())
    keeper_.emplace(client_, secret.ns, secret.name, std::chrono::seconds(settings_.lifetime_seconds));
  refresher_ = Repeat(500ms, [this] { RefreshCertificate(); });
}

Webhook::~Webhook() { client_.Stop(); }

Result<std::unique_ptr<http::Server>> Webhook::Listen() {
  // The API server takes no object over 3 MiB.
  return http::Server::Start({.address = settings_.address,
                              .port = settings_.port,
                              .body_limit = std::size_t{8} << 20,
                              .tls = &identity_},
                             std::bind_front(&Webhook::Handle, this));
}

std::string Webhook::WhyNotReady() const {
  if (identity_.IsSet()) return WhyNotLoaded();
  const std::scoped_lock lock(mutex_);
  return why_no_certificate_;
}

void Webhook::Handle(const http::Request& request, const http::Respond& respond) {
  const std::string route = request.method == "POST" ? request.path : "";
  const auto review = std::make_shared<const Result<Json>>(request.body.and_then(ParseRequestJson));
  std::vector<dra::Reference> references;
  if (settings_.reads_claims && route == "/gpu-pods" && *review)
    references = dra::ReferencesOf(*PodIn(At(**review, "request", "object")));
  if (references.empty()) {
    respond(Answer(route, *review, std::nullopt));
    return;
  }
  ReadClaims(
      TextAt(**review, "request", "namespace"), std::move(references), {},
      [this, route, review, respond](const Claims& claims) { respond(Answer(route, *review, claims)); });
}

// One that cannot be read counts as not there yet.
// NOLINTNEXTLINE(misc-no-recursion): it goes on with the next when a reply comes.
void Webhook::ReadClaims(const std::string& ns, std::vector<dra::Reference> references, Claims claims,
                         std::function<void(Claims)> then) {
  if (references.empty()) {
    then(std::move(claims));
    return;
  }
  const dra::Reference next = std::move(references.back());
  references.pop_back();
  client_.Send({.path = kube::ResourceGroupPath(ns, next.Resource(), next.name), .timeout = 3s},
               [=, this](const kube::Reply& reply) mutable {
                 if (const Result<Json> object = kube::DocumentIn(reply))
                   claims[next.entry] = next.Read(*object);
                 ReadClaims(ns, std::move(references), std::move(claims), std::move(then));
               });
}

http::Response Webhook::Answer(const std::string& route, const Result<Json>& review,
                               const std::optional<Claims>& claims) const {
  const Rules& rules = settings_.rules;
  if (route == "/hide-cards") {
    return Review(review,
                  [&](const Json& pod, const Json& old_pod) { return HideCards(pod, rules, old_pod); });
  }
  if (route == "/other-pods") {
    return Review(review, [&](const Json& pod, const Json&) { return RouteOtherPod(pod, rules); });
  }
  if (route != "/gpu-pods" && route != "/skipped-pods")
    return {.status = 404, .body = "POST to /gpu-pods, /skipped-pods, /other-pods or /hide-cards\n"};
  if (const std::string why = WhyNotLoaded(); !why.empty()) return {.status = 503, .body = why + "\n"};
  return Review(review, [&](const Json& pod, const Json& old_pod) {
    if (route == "/skipped-pods") return CheckSkippedPod(pod, rules, StatusOnlyAnywhere());
    if (!old_pod.is_null()) return CheckEphemeralContainers(pod, old_pod, rules);
    const std::set<std::string> status_only = StatusOnlyAnywhere();
    // A workload's template names no namespace.
    NamespaceRules ns =
        RulesOf(FirstOf({TextAt(*review, "request", "namespace"), TextAt(pod, "metadata", "namespace")}));
    ns.claims = claims;
    const std::scoped_lock lock(mutex_);
    return PrepareGpuPod(pod, rules, status_only, ns, card_kinds_);
  });
}

std::set<std::string> Webhook::StatusOnlyAnywhere() const {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> resources;
  for (const auto& [resource, nodes] : nodes_by_status_only_resource_) {
    if (!nodes.empty()) resources.insert(resource);
  }
  return resources;
}

NamespaceRules Webhook::RulesOf(const std::string& ns) const {
  const std::scoped_lock lock(mutex_);
  const auto quota = quotas_by_namespace_.find(ns);
  return {.quota = quota != quotas_by_namespace_.end() ? quota->second.name : "",
          .default_memory = ValueOf(default_memory_by_namespace_, ns)};
}

std::string Webhook::WhyNotLoaded() const {
  return FirstOf(
      {nodes_.WhyNotLoaded(), quotas_.WhyNotLoadedIfAllowed(), namespaces_.WhyNotLoadedIfAllowed()});
}

kube::Subscriber Webhook::QuotaSubscriber() {
  return kube::SubscribeToAll<Quota>(ReadQuota, [this](const std::vector<Quota>& all) {
    const std::scoped_lock lock(mutex_);
    quotas_by_namespace_ = TightestOf(all);
  });
}

kube::Subscriber Webhook::NamespaceSubscriber() {
  using Entry = std::pair<std::string, std::string>;
  const auto read = [](const Json& ns) {
    Entry entry(TextAt(ns, "metadata", "name"), DefaultMemoryOf(ns));
    return entry.second.empty() ? std::nullopt : std::optional(std::move(entry));
  };
  return kube::SubscribeToAll<Entry>(read, [this](const std::vector<Entry>& all) {
    const std::scoped_lock lock(mutex_);
    default_memory_by_namespace_ = {all.begin(), all.end()};
  });
}

kube::Subscriber Webhook::NodeSubscriber() {
  const auto note = [this](const Node& node, bool exists) {
    for (auto& [resource, nodes] : nodes_by_status_only_resource_) nodes.erase(node.name);
    card_kinds_.Remove(node.name);
    if (!exists) return;
    card_kinds_.Put(node);
    for (const std::string& resource : node.status_only)
      nodes_by_status_only_resource_[resource].insert(node.name);
  };
  const auto on_event = [this, note](bool exists) {
    return [this, note, exists](const Node& node, kube::Revision) {
      const std::scoped_lock lock(mutex_);
      note(node, exists);
    };
  };
  const auto on_list = [this, note](const std::vector<Node>& nodes, kube::Revision, Time) {
    const std::scoped_lock lock(mutex_);
    nodes_by_status_only_resource_.clear();
    card_kinds_ = {};
    for (const Node& node : nodes) note(node, true);
  };
  return kube::Subscribe<Node>(ReadNode, on_list, on_event(true), on_event(false));
}

Result<std::optional<KeyPair>> Webhook::FindCertificate() {
  if (keeper_) return keeper_->Tick();
  return ReadFile(settings_.certificate_file, 1).and_then([&](std::string certificate) {
    return ReadFile(settings_.key_file, 1).transform([&](std::string key) {
      return std::optional(KeyPair{.certificate = std::move(certificate), .key = std::move(key)});
    });
  });
}

void Webhook::RefreshCertificate() {
  if (Clock::now() < next_refresh_) return;
  const Result<> refreshed = FindCertificate().and_then([&](const std::optional<KeyPair>& pair) -> Result<> {
    if (!pair) return {};
    if (*pair == served_) {
      if (keeper_) next_refresh_ = Clock::now() + 3s;
      return {};
    }
    // Each API server hears of a new bundle by its own watch, so it is served one turn after it was first
    // seen.
    if (keeper_ && std::exchange(candidate_, *pair) != *pair) return {};
    return identity_.Set(pair->certificate, pair->key).transform([&] {
      served_ = *pair;
      log::Info("the webhook has loaded its certificate");
    });
  });
  if (refreshed) {
    trouble_.Clear();
    return;
  }
  const std::string problem = "cannot load the webhook's certificate: " + refreshed.error().Text();
  trouble_.Report(problem);
  next_refresh_ = Clock::now() + 1s;
  const std::scoped_lock lock(mutex_);
  why_no_certificate_ = problem;
}

}  // namespace gpuslice::webhook

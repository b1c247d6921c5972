#include <absl/strings/escaping.h>

#include <format>

#include "base/text.h"
#include "base/version.h"
#include "diagnose/canary.h"
#include "diagnose/checks.h"
#include "diagnose/own_objects.h"
#include "embedded.h"
#include "http/openssl.h"
#include "kube/yaml.h"

namespace gpuslice::diagnose {
namespace {

// Of the certificate that lasts longest, since a bundle keeps the old one through a renewal. None if it has
// none.
std::optional<std::chrono::seconds> LifeLeftIn(const std::string& bundle) {
  std::string pem;
  std::optional<std::chrono::seconds> longest;
  if (!absl::Base64Unescape(bundle, &pem)) return longest;
  for (const http::Certificate& certificate : http::ReadCertificates(pem)) {
    int days = 0;
    int seconds = 0;
    if (ASN1_TIME_diff(&days, &seconds, nullptr, X509_get0_notAfter(certificate.get())) != 1) continue;
    const std::chrono::seconds left = std::chrono::days(days) + std::chrono::seconds(seconds);
    longest = std::max(longest.value_or(left), left);
  }
  return longest;
}

std::string RenewCommand(const Json& configuration) {
  const Json& service = At(configuration, "hook", "clientConfig", "service");
  if (service.is_null())
    return "give the webhook a valid certificate, and put its authority in the configuration's caBundle";
  const std::string arguments =
      std::format("{} -n {}", ShellWord(TextAt(service, "name")), ShellWord(TextAt(service, "namespace")));
  if (AnnotationOf(configuration, "cert-manager.io/inject-ca-from"))
    return "kubectl describe certificate " + arguments;
  return std::format(R"(kubectl patch secret {} -p '{{"data": null}}')", arguments);
}

std::string ConfigurationTitle(const Json& configuration) {
  return "mutatingwebhookconfiguration " + TextAt(configuration, "metadata", "name");
}

void CheckCertificate(const Json& configuration, Check& check) {
  const auto left = LifeLeftIn(TextAt(configuration, "hook", "clientConfig", "caBundle"));
  const std::int64_t days = std::chrono::floor<std::chrono::days>(left.value_or({})).count();
  if (left && days < 0) {
    check.Fail(ConfigurationTitle(configuration),
               "its certificate has expired, so GPU pods cannot be created", RenewCommand(configuration));
  } else if (left && days < 14) {
    check.Warn(
        ConfigurationTitle(configuration),
        std::format("its certificate expires within {}", Counted(static_cast<std::size_t>(days) + 1, "day")),
        RenewCommand(configuration));
  } else if (left) {
    check.summary += std::format(", and its certificate lasts {} more days", days);
  }
}

// Only the API server knows whether it can reach and trust the webhook, so it is given a pod to try and not
// to keep.
void TryWebhook(const Clinic& clinic, const Json& configuration, Check& check) {
  const kube::Reply reply =
      clinic.reader.client().Do(kube::CreatePod(clinic.home, CanaryPod(clinic, ""), true));
  const std::string error = reply ? "" : reply.error().message;
  if (error.contains("failed calling webhook \"gpu-pods.gpuslice.io\"")) {
    const bool is_distrusted = error.contains("x509") || error.contains("tls:");
    const std::string otherwise =
        clinic.Own("webhook").empty()
            ? "start the webhook, or kubectl delete mutatingwebhookconfiguration " +
                  ShellWord(TextAt(configuration, "metadata", "name"))
            : "once its pods are ready, let the control plane reach their port, or " +
                  clinic.Own("webhook").front()->Upgrade() +
                  " --set webhook.hostNetwork=true,webhook.port=9443";
    check.Fail(ConfigurationTitle(configuration), "GPU pods cannot be created: " + error,
               is_distrusted ? RenewCommand(configuration) : otherwise);
  } else if (error.contains("cannot create resource")) {
    clinic.reader.NoteMissingRight("create pods in namespace " + clinic.home, "the webhook is not tried");
  } else if (reply && !At(ParseJson(*reply).value_or(nullptr), "metadata", "labels", "gpuslice.io/gpu-pod")
                           .is_null()) {
    check.summary = "it prepares a trial pod";
  }
}

struct Right {
  std::string verb;
  std::string resource;
  std::string space;
};

// Those that the shipped roles give a program.
std::vector<Right> RightsOf(const std::string& component) {
  std::vector<Right> rights;
  for (const Json& role : kube::ParseYamlDocuments(std::string(kShippedRoles)).value_or({})) {
    if (TextAt(role, "metadata", "name") != "gpuslice-" + component) continue;
    for (const Json& rule : ItemsOf(At(role, "rules"))) {
      for (const Json& resource : ItemsOf(At(rule, "resources"))) {
        for (const Json& verb : ItemsOf(At(rule, "verbs")))
          rights.push_back({.verb = std::string(TextOf(verb)),
                            .resource = std::string(TextOf(resource)),
                            .space = TextAt(role, "metadata", "namespace")});
      }
    }
  }
  return rights;
}

struct Holder {
  std::string component;
  std::string user;
  std::string fix;
  bool is_running = false;  // A binding alone does not show that a program runs as its user.
};

std::vector<Holder> HoldersOfRoles(const Clinic& clinic) {
  std::vector<Holder> holders;
  for (const std::string component : {"agent", "scheduler"}) {
    for (const Workload* workload : clinic.Own(component)) {
      holders.push_back({.component = component,
                         .user = std::format("system:serviceaccount:{}:{}",
                                             TextAt(workload->object, "metadata", "namespace"),
                                             TextAt(workload->PodSpec(), "serviceAccountName")),
                         .fix = workload->Upgrade(),
                         .is_running = true});
    }
  }
  if (!holders.empty()) return holders;
  for (const Json& binding :
       clinic.reader
           .ListWhole({.resource = "clusterrolebindings", .group = "rbac.authorization.k8s.io/v1"},
                      "roles are not checked")
           .value_or({})) {
    const std::string role = TextAt(binding, "roleRef", "name");
    if (role != "gpuslice-agent" && role != "gpuslice-scheduler") continue;
    for (const Json& subject : ItemsOf(At(binding, "subjects"))) {
      const std::string kind = TextAt(subject, "kind");
      const std::string prefix =
          kind == "User" ? "" : "system:serviceaccount:" + TextAt(subject, "namespace") + ":";
      if (kind != "Group")
        holders.push_back({.component = role.substr(role.find('-') + 1),
                           .user = prefix + TextAt(subject, "name"),
                           .fix = "kubectl apply -f config/roles.yaml, and bind each role in it"});
    }
  }
  return holders;
}

// None if the user may not ask.
std::optional<bool> IsAllowed(const Clinic& clinic, const std::string& user, const Right& right) {
  const std::size_t slash = right.resource.find('/');
  JsonArray groups = {"system:authenticated"};
  if (user.starts_with("system:serviceaccount:")) {
    groups.emplace_back("system:serviceaccounts");
    groups.emplace_back("system:serviceaccounts:" + Split(user, ':')[2]);
  }
  const JsonObject attributes = {
      {"verb", right.verb},
      {"resource", right.resource.substr(0, slash)},
      {"subresource", slash == std::string::npos ? "" : right.resource.substr(slash + 1)},
      {"namespace", right.space}};
  const JsonObject review = {
      {"spec", {{"user", user}, {"groups", groups}, {"resourceAttributes", attributes}}}};
  const kube::Reply reply =
      clinic.reader.client().Do({.method = "POST",
                                 .path = "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                                 .body = ToText(review)});
  if (reply) return At(ParseJson(*reply).value_or(nullptr), "status", "allowed") == true;
  if (reply.error().status == 403) {
    clinic.reader.NoteMissingRight("create subjectaccessreviews", "roles are not checked");
  } else {
    clinic.reader.NoteGap("roles are not checked: " + reply.error().message);
  }
  return std::nullopt;
}

// Without the others a program only says less, or reacts later.
bool IsVital(const Holder& holder, const Right& right) {
  if (right.resource == "pods" && right.verb == "patch") return holder.component == "agent";
  return right.resource.starts_with("pods") || right.resource.starts_with("nodes");
}

// "v1.34" of "v1.34.3-eks-4f2".
std::string MinorOf(const std::string& version) {
  return version.substr(0, version.find('.', version.find('.') + 1));
}

}  // namespace

Check CheckRuntimeClass(const Clinic& clinic) {
  const auto classes = clinic.reader.ListWhole({.resource = "runtimeclasses", .group = "node.k8s.io/v1"},
                                               "the RuntimeClass is not checked");
  if (!classes) return Skipped();
  const auto exists = [&](const std::string& name) {
    return std::ranges::contains(*classes, name,
                                 [](const Json& each) { return TextAt(each, "metadata", "name"); });
  };
  Check check{.summary = "none is set, so NVIDIA's runtime must be the nodes' default, or pods must name it"};
  for (const Workload* agent : clinic.Own("agent")) {
    const std::string name = TextAt(agent->PodSpec(), "runtimeClassName");
    if (name.empty()) continue;
    check.summary = "the agent and GPU pods get " + name;
    if (exists(name)) continue;
    const JsonObject manifest = {{"apiVersion", "node.k8s.io/v1"},
                                 {"kind", "RuntimeClass"},
                                 {"metadata", JsonObject{{"name", name}}},
                                 {"handler", name}};
    check.Fail("runtimeclass " + name, "it does not exist, so no agent and no GPU pod can be created",
               std::format("echo {} | kubectl create -f -", ShellWord(ToText(manifest))));
  }
  return check;
}

Check CheckWebhook(const Clinic& clinic) {
  const auto configurations = ReadWebhooks(clinic.reader, "the webhook is not checked");
  if (!configurations) return Skipped();
  Check check{.summary = configurations->empty()
                             ? "there is none, so GPU pods must give their own card count and scheduler"
                             : "it is configured"};
  for (const Workload* webhook : clinic.Own("webhook")) {
    if (configurations->empty()) {
      check.Fail(webhook->Title(),
                 "its MutatingWebhookConfiguration is gone, so GPU pods are not prepared or routed",
                 webhook->Upgrade());
    } else if (webhook->ReadyPods() == 0) {
      check.findings.push_back(WhyDown(clinic, *webhook));
    }
  }
  if (!configurations->empty()) TryWebhook(clinic, configurations->front(), check);
  for (const Json& configuration : *configurations) CheckCertificate(configuration, check);
  return check;
}

Check CheckRoles(const Clinic& clinic) {
  const std::vector<Holder> holders = HoldersOfRoles(clinic);
  Check check{
      .summary = std::format("{} with every right of the shipped roles", Counted(holders.size(), "account"))};
  if (holders.empty())
    return {.summary = "no account is known to run gpuslice's programs", .was_skipped = true};
  for (const Holder& holder : holders) {
    std::vector<std::string> missing;
    bool is_vital = false;
    for (const Right& right : RightsOf(holder.component)) {
      const std::optional<bool> allowed = IsAllowed(clinic, holder.user, right);
      if (!allowed) return Skipped();
      if (*allowed) continue;
      missing.push_back(right.verb + " " + right.resource +
                        (right.space.empty() ? "" : " in " + right.space));
      is_vital = is_vital || IsVital(holder, right);
    }
    if (!missing.empty())
      check.Add(is_vital && holder.is_running, "user " + holder.user,
                std::format("the {} may not {}", holder.component, Join(missing, ", ")), holder.fix);
  }
  return check;
}

Check CheckVersions(const Clinic& clinic) {
  const std::string own(Version());
  Check check{.summary = "every program that tells its version has " + own};
  std::map<std::string, std::vector<std::string>> others;  // By version.
  for (const Node* node : clinic.survey.ledger.Nodes()) {
    if (IsServing(*node) && !node->agent_version.empty())
      others[node->agent_version].push_back("the agent of " + node->name);
  }
  for (const Json& pod : clinic.survey.own_pods) {
    if (ComponentOf(pod) != "agent")
      others[TextAt(pod, "metadata", "labels", "app.kubernetes.io/version")].push_back("pod " + NameOf(pod));
  }
  const std::vector<const Workload*> schedulers = clinic.Own("scheduler");
  for (const auto& [version, programs] : others) {
    if (version == own || version.empty()) continue;
    check.Warn(FirstFew(programs, 3), std::format("version {} differs from this plugin's {}", version, own),
               "upgrade the older one" +
                   (schedulers.empty() ? "" : "; for the chart, " + schedulers.front()->Upgrade()));
  }
  const std::string server =
      TextAt(ParseJson(clinic.reader.client().Do({.path = "/version"}).value_or("")).value_or(nullptr),
             "gitVersion");
  for (const Workload* scheduler : schedulers) {
    for (const Json& container : ItemsOf(At(scheduler->PodSpec(), "containers"))) {
      const std::string image = TextAt(container, "image");
      const std::string tag = image.substr(image.rfind(':') + 1);
      if (TextAt(container, "name") != "kube-scheduler" || !tag.starts_with("v1.") || server.empty() ||
          MinorOf(tag) == MinorOf(server))
        continue;
      check.Warn(scheduler->Title(),
                 std::format("its kube-scheduler is {}, and the API server {}", tag, server),
                 scheduler->Upgrade() + " --set kubeScheduler.image.tag=");
    }
  }
  return check;
}

}  // namespace gpuslice::diagnose

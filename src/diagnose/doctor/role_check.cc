#include <fmt/format.h>

#include "base/text.h"
#include "base/yaml.h"
#include "diagnose/doctor/checks.h"
#include "embedded.h"

namespace gpuslice::diagnose {
namespace {

struct Right {
  std::string verb;
  std::string group;
  std::string resource;
  std::string ns;
};

// Those that the shipped roles give a program.
std::vector<Right> RightsOf(const std::string& component) {
  std::vector<Right> rights;
  for (const Json& role : ParseYamlDocuments(std::string(kShippedRoles)).value_or({})) {
    if (TextAt(role, "metadata", "name") != "gpuslice-" + component) continue;
    for (const Json& rule : ItemsOf(At(role, "rules"))) {
      for (const Json& resource : ItemsOf(At(rule, "resources"))) {
        if (TextOf(resource) == "nodes/metrics") continue;  // Most installs neither need nor have it.
        for (const Json& verb : ItemsOf(At(rule, "verbs"))) {
          rights.push_back({.verb = std::string(TextOf(verb)),
                            .group = std::string(TextOf(ItemsOf(At(rule, "apiGroups")).front())),
                            .resource = std::string(TextOf(resource)),
                            .ns = TextAt(role, "metadata", "namespace")});
        }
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

std::vector<Holder> HoldersOfRoles(const DoctorContext& context) {
  std::vector<Holder> holders;
  for (const std::string component : {"agent", "scheduler"}) {
    for (const Workload* workload : context.Own(component)) {
      holders.push_back({.component = component,
                         .user = fmt::format("system:serviceaccount:{}:{}",
                                             TextAt(workload->object, "metadata", "namespace"),
                                             TextAt(workload->PodSpec(), "serviceAccountName")),
                         .fix = workload->Upgrade(),
                         .is_running = true});
    }
  }
  if (!holders.empty()) return holders;
  for (const Json& binding :
       context.reader
           .ListWhole({.resource = "clusterrolebindings", .group = "rbac.authorization.k8s.io/v1"},
                      "roles are not checked")
           .value_or({})) {
    const std::string role = TextAt(binding, "roleRef", "name");
    if (role != "gpuslice-agent" && role != "gpuslice-scheduler") continue;
    for (const Json& subject : ItemsOf(At(binding, "subjects"))) {
      const std::string kind = TextAt(subject, "kind");
      const std::string prefix =
          kind == "User" ? "" : "system:serviceaccount:" + TextAt(subject, "namespace") + ":";
      if (kind != "Group") {
        holders.push_back({.component = role.substr(role.find('-') + 1),
                           .user = prefix + TextAt(subject, "name"),
                           .fix = "kubectl apply -f config/roles.yaml, and bind each role in it"});
      }
    }
  }
  return holders;
}

// None if the user may not ask.
std::optional<bool> IsAllowed(const DoctorContext& context, const std::string& user, const Right& right) {
  const std::size_t slash = right.resource.find('/');
  JsonArray groups = {"system:authenticated"};
  if (user.starts_with("system:serviceaccount:")) {
    groups.emplace_back("system:serviceaccounts");
    groups.emplace_back("system:serviceaccounts:" + Split(user, ':')[2]);
  }
  const JsonObject attributes = {
      {"verb", right.verb},
      {"group", right.group},
      {"resource", right.resource.substr(0, slash)},
      {"subresource", slash == std::string::npos ? "" : right.resource.substr(slash + 1)},
      {"namespace", right.ns}};
  const JsonObject review = {
      {"spec", {{"user", user}, {"groups", groups}, {"resourceAttributes", attributes}}}};
  const kube::Reply reply =
      context.reader.client().Do({.method = "POST",
                                  .path = "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                                  .body = ToText(review)});
  if (reply) return kube::IsAllowed(reply);
  if (reply.error().status == 403) {
    context.reader.NoteMissingRight("create subjectaccessreviews", "roles are not checked");
  } else {
    context.reader.NoteGap("roles are not checked: " + kube::Describe(reply.error()));
  }
  return std::nullopt;
}

// Without the others a program only says less, or reacts later.
bool IsVital(const Holder& holder, const Right& right) {
  if (right.resource == "pods" && right.verb == "patch") return holder.component == "agent";
  return right.resource == "pods" || right.resource == "pods/binding" ||
         right.resource.starts_with("nodes") ||
         (right.group == "resource.k8s.io" && right.resource != "resourceclaims/binding");
}

}  // namespace

Check CheckRoles(const DoctorContext& context) {
  const std::vector<Holder> holders = HoldersOfRoles(context);
  Check check{
      .summary = fmt::format("{} with every right of the shipped roles", Counted(holders.size(), "account"))};
  if (holders.empty())
    return {.summary = "no account is known to run gpuslice's programs", .was_skipped = true};
  const bool serves_claims = ServesClaims(context);
  for (const Holder& holder : holders) {
    std::vector<std::string> missing;
    bool is_vital = false;
    for (const Right& right : RightsOf(holder.component)) {
      if (right.group == "resource.k8s.io" && !serves_claims) continue;
      const std::optional<bool> allowed = IsAllowed(context, holder.user, right);
      if (!allowed) return Skipped();
      if (*allowed) continue;
      missing.push_back(right.verb + " " + right.resource + (right.ns.empty() ? "" : " in " + right.ns));
      is_vital = is_vital || IsVital(holder, right);
    }
    if (!missing.empty()) {
      check.Add(is_vital && holder.is_running, "user " + holder.user,
                fmt::format("the {} may not {}", holder.component, Join(missing, ", ")), holder.fix);
    }
  }
  return check;
}

}  // namespace gpuslice::diagnose

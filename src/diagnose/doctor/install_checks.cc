#include <fmt/format.h>

#include "base/text.h"
#include "base/version.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

// "v1.34" of "v1.34.3-eks-4f2".
std::string MinorOf(const std::string& version) {
  return version.substr(0, version.find('.', version.find('.') + 1));
}

void CheckKubeScheduler(const Workload& scheduler, const std::string& server, Check& check) {
  for (const Json& container : ItemsOf(At(scheduler.PodSpec(), "containers"))) {
    const std::string image = TextAt(container, "image");
    const std::string tagged = image.substr(0, image.find('@'));
    const std::string tag = tagged.substr(tagged.rfind(':') + 1);
    if (TextAt(container, "name") != "kube-scheduler" || !tag.starts_with("v1.") || server.empty() ||
        MinorOf(tag) == MinorOf(server))
      continue;
    // helm upgrade asks the cluster for its version, and helm template does not.
    const std::string options =
        fmt::format("{}--set kubeScheduler.image.tag={}",
                    scheduler.HasRelease() ? "" : "--kube-version " + ShellWord(server) + " ",
                    tagged == image ? "" : ",kubeScheduler.image.digest=");
    check.Warn(scheduler.Title(), fmt::format("its kube-scheduler is {}, and the API server {}", tag, server),
               scheduler.Upgrade(options));
  }
}

}  // namespace

Check CheckVersions(const DoctorContext& context) {
  const std::string own(Version());
  Check check{.summary = "every program that tells its version has " + own};
  std::map<std::string, std::vector<std::string>> others;  // By version.
  for (const Node* node : context.cluster.ledger.Nodes()) {
    if (IsServing(*node) && !node->agent_version.empty())
      others[node->agent_version].push_back("the agent of " + node->name);
  }
  for (const Json& pod : context.cluster.own_pods) {
    if (ComponentOf(pod) != "agent")
      others[TextAt(pod, "metadata", "labels", "app.kubernetes.io/version")].push_back("pod " + NameOf(pod));
  }
  const std::vector<const Workload*> schedulers = context.Own("scheduler");
  for (const auto& [version, programs] : others) {
    if (version == own || version.empty()) continue;
    check.Warn(FirstFew(programs, 3), fmt::format("version {} differs from this plugin's {}", version, own),
               "upgrade the older one" +
                   (schedulers.empty() ? "" : "; for the chart, " + schedulers.front()->Upgrade()));
  }
  const std::string server =
      TextAt(ParseJson(context.reader.client().Do({.path = "/version"}).value_or("")).value_or(nullptr),
             "gitVersion");
  for (const Workload* scheduler : schedulers) CheckKubeScheduler(*scheduler, server, check);
  return check;
}

}  // namespace gpuslice::diagnose

#pragma once

#include "api/manifests/pod_templates.h"
#include "diagnose/forecast/dry_run.h"
#include "diagnose/forecast/foreseen_webhook.h"
#include "diagnose/state/own_pods.h"

// Whether the API server would take a workload and its pods, and what it would make of the pods.
namespace gpuslice::diagnose {

// The copies of one template.
struct AdmittedPods {
  std::string part;
  std::int64_t copies = 1;
  Json pod;
  PendingPod pending;
  std::optional<Error> over_quota;  // As the namespace is now.
};

struct AdmissionTrial {
  std::optional<Error> flaw;  // Of the manifest.
  std::optional<Error>
      refusal;  // By the API server. With either, or a pod whose request has a flaw, `pods` may lack some.
  std::vector<AdmittedPods> pods;
  std::vector<Error> doubts;  // What could not be tried.
  std::vector<std::string> notes;
  Json live;  // As in DryRun.
  Json stored;
};

// The objects that the files define, as KIND/NAME. They may not exist yet. Only claims and their templates
// are kept whole.
using Defined = std::map<std::string, Json>;

class Admissions {
 public:
  Admissions(const ClusterState& cluster, Reader& reader, Defined defined)
      : client_(reader.client()),
        runner_(reader.client()),
        webhook_(cluster, reader),
        own_scheduler_(OwnSchedulerName(cluster)),
        defined_(std::move(defined)) {}

  AdmissionTrial Try(const manifests::Object& object, const manifests::Pods& pods, const std::string& ns);

 private:
  void TryPod(const manifests::Object& object, const manifests::PodTemplate& made, const DryRun& applied,
              const std::string& ns, AdmissionTrial& trial);
  DryRun RetryWithoutWhatIsDefined(Json pod, const std::string& ns, DryRun denied, AdmissionTrial& trial);
  [[nodiscard]] DryRun UnlessNamespaceIsDefined(DryRun run, const std::string& ns) const;
  [[nodiscard]] std::vector<std::string> RemarksOn(const AdmittedPods& pods, const Json& written,
                                                   bool was_tried) const;

  void AddClaims(const Json& pod, const std::string& ns, PendingPod& pending, AdmissionTrial& trial);

  kube::Client& client_;
  DryRunner runner_;
  ForeseenWebhook webhook_;
  std::string own_scheduler_;
  Defined defined_;
};

}  // namespace gpuslice::diagnose

#pragma once

#include "agent/grants/node_pods.h"
#include "base/log.h"
#include "kube/api.h"

namespace gpuslice::agent {

// Tells a pod's owner how its resize goes, in an annotation and in events. It blocks on the API server. What
// fails is done at a later call.
class ResizeReporter {
 public:
  explicit ResizeReporter(kube::Client& client) : client_(client) {}

  void Report(const NodePod& seen, const ResizeStatus& status);
  // For a pod that grows by itself: its annotation gets the new wish, or the pod an event that says why not.
  void RaiseWish(const NodePod& seen, const std::string& wish);
  void WarnOfNoGrowth(const NodePod& seen, const Error& why);

  void Forget(const std::string& uid) { written_.erase(uid); }

 private:
  struct Written {
    std::string patched_version;  // The watch shows the pod without the patch for a moment.
    Time next_rewording;
    std::optional<ResizeStatus> last_event;
    Time next_growth_warning;
  };

  bool Post(const NodePod& seen, bool warning, const std::string& reason, const std::string& message);
  void Annotate(const NodePod& seen, const JsonObject& annotations);
  bool Note(const Result<>& result);

  kube::Client& client_;
  std::map<std::string, Written> written_;  // By UID.
  Time next_try_;
  log::RecurringProblem trouble_{"resizes are reported again"};
};

}  // namespace gpuslice::agent

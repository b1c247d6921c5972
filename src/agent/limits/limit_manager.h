#pragma once

#include "agent/grants/node_state.h"
#include "agent/limits/bypass_watch.h"
#include "agent/limits/operator_choices.h"
#include "agent/limits/share_files.h"
#include "agent/limits/state_folder.h"

namespace gpuslice::agent {

// Holds containers to their shares: gives each its files, posts an event when one is refused or goes over,
// and removes the files of pods that are gone.
class LimitManager {
 public:
  LimitManager(const LimitOptions& options, bool has_reserve, const OperatorChoices& choices,
               const NodeState& state, kube::Client& client);

  // Adds the mounts that the container needs, if any. Safe from any thread.
  Result<> Admit(const Tenant& tenant, const ContainerSpec& spec, Delivery& delivery);

  // Empty also if no container here would need the state folder.
  [[nodiscard]] Flaw WhyFolderIsUnusable() const;

  // Call it several times a second, from one thread.
  void TendFolder() { folder_.Tick(); }

  // Call it regularly, from one thread, once the node's pods are known. It blocks on the API server.
  void Tick();

 private:
  void CheckUse(const Pod& pod, const std::vector<CardUsage>& cards,
                std::vector<BypassWatch::Suspect>& suspects);
  void ReportUse(const Pod& pod, const CardUsage& card);
  void ReportBypasses(const std::vector<BypassWatch::Suspect>& suspects);
  void Report(const Pod& pod, const CardUsage& card, const std::string& reason, const std::string& message);

  const LimitOptions& options_;
  const bool has_reserve_;
  const NodeState& state_;
  CachedState known_{state_};
  const OperatorChoices& choices_;
  kube::Client& client_;
  StateFolder folder_;
  BypassWatch bypasses_;
  Time next_round_;
  log::RecurringProblem trouble_{"events about memory limits are posted again"};
};

}  // namespace gpuslice::agent

#pragma once

#include "agent/dra/claim_store.h"
#include "agent/dra/dra_plugin.h"
#include "agent/grants/node_state.h"
#include "kube/events.h"

namespace gpuslice::agent {

// Answers NodePrepareResources and NodeUnprepareResources. A refusal is not final: the kubelet keeps the pod
// waiting, and asks again.
class ClaimAllocator {
 public:
  struct Hooks {
    std::function<Result<Delivery>(const Tenant&, const ContainerSpec&)> deliver;
    // Runs its argument, unless a pod is being admitted by the device plugin. Returns whether it did.
    std::function<bool(const std::function<void()>&)> between_admissions;
    std::function<std::vector<std::string>(const Pod&)>
        warnings_of;  // Those that the pod's request does not show.
  };

  ClaimAllocator(ClaimStore store, NodeState& state, kube::Client& client, Hooks hooks)
      : store_(std::move(store)), state_(state), client_(client), hooks_(std::move(hooks)) {}

  Result<std::vector<PreparedDevice>> Prepare(const kube::Ref& claim);
  Result<> Unprepare(const kube::Ref& claim);

  // Removes what is left of claims that ended with no call of Unprepare, as when the kubelet lost its state.
  // Call it regularly, from one thread. It blocks on the API server.
  void Audit();

 private:
  Result<Claim> Fetch(const kube::Ref& claim);
  Result<ClaimGrant> Grant(const Claim& claim, const ClaimUser& user);
  Result<std::vector<PreparedDevice>> Deliver(const ClaimGrant& grant, const ClaimUser& user);
  void Tell(const ClaimUser& user, const char* reason, const std::string& message);
  void WarnOfOptions(const ClaimUser& user);

  const ClaimStore store_;
  NodeState& state_;
  kube::Client& client_;
  const kube::EventPoster post_event_ = kube::PosterOn(client_);
  const Hooks hooks_;
  std::mutex files_;  // The kubelet can prepare one claim for two pods at once.
  Time next_audit_;
};

}  // namespace gpuslice::agent

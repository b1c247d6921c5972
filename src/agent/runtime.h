#pragma once

#include <list>

#include "agent/card_watch.h"
#include "agent/claim_service.h"
#include "agent/compute/compute_manager.h"
#include "agent/compute/idle_watch.h"
#include "agent/container_delivery.h"
#include "agent/limits/limit_manager.h"
#include "agent/mig/mig_manager.h"
#include "agent/pod_allocator.h"
#include "agent/resize/file_share_store.h"
#include "kube/events.h"

namespace gpuslice::agent {

// Everything that the agent runs once it has cards to offer.
class AgentRuntime {
 public:
  AgentRuntime(const Settings& settings, const DiscoveryOptions& discovery,
               const std::shared_ptr<kube::Login>& login, NodePublisher& publisher, NodeState& state,
               Offers offers, const std::optional<Pods>& pods);
  AgentRuntime(const AgentRuntime&) = delete;
  AgentRuntime& operator=(const AgentRuntime&) = delete;
  ~AgentRuntime();

  [[nodiscard]] bool KnowsNamespaces() const { return choices_.KnowsNamespaces(); }

  [[nodiscard]] const CardWatch& cards() const { return cards_; }
  [[nodiscard]] const MigManager& mig() const { return mig_; }

  // Nothing is published before this.
  void StartPublishing();

  // In place of the earlier offers.
  void Replace(Offers offers);

  // Keeps the plugins registered with `kubelet`. Call it often. It fails while a pod could not be served.
  Result<> Tend(const std::optional<FileIdentity>& kubelet);

  // Closes the node to new pods. Tend reopens it, here or in the next agent, once every plugin has
  // registered.
  void SayAway();

 private:
  void Begin(Offers offers);
  void Withdraw();
  void Publish();
  [[nodiscard]] Flaw WhyNoPodCanStart() const;
  [[nodiscard]] std::string TendClaims();
  // Takes each oversized resource a step towards the node's status, where the kubelet allows it by now.
  // It returns whether any may have moved.
  bool MoveOversized();
  [[nodiscard]] bool IsInUse(const std::string& resource) const;
  [[nodiscard]] bool KubeletHasForgotten(const std::string& resource) const;

  const Settings& settings_;
  NodePublisher& publisher_;
  std::vector<Oversized> oversized_;
  Time next_move_;
  NodeState& state_;
  bool is_away_ = state_.node().agent_is_away;
  bool may_publish_ = false;
  Flaw published_fault_;
  kube::Client client_;
  kube::EventPoster post_event_ = kube::PosterOn(client_);
  OperatorChoices choices_;
  LimitManager limits_;
  ComputeManager compute_;
  IdleWatch idle_;
  FileShareStore shares_;
  MigManager mig_;
  ContainerDelivery delivery_;
  PodAllocator pod_allocator_;
  CardWatch cards_;
  Node published_;  // As the state had it.
  std::list<DevicePlugin> plugins_;
  std::optional<ClaimService> claims_;
  bool serves_claims_ = false;
  Thread limits_thread_;
  Thread cards_thread_;
  Thread folder_thread_;
  Thread mig_thread_;
  log::RecurringProblem trouble_{"the kubelet has every resource again"};
};

}  // namespace gpuslice::agent

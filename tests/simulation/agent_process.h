#pragma once

#include "agent/dra/claim_allocator.h"
#include "agent/mig/mig_manager.h"
#include "agent/pod_allocator.h"
#include "simulation/network.h"

namespace gpuslice::simulation {

// The real agent's publisher, admission, MIG instances and resizing, from its start to its crash. It has no
// gRPC, NVML or files.
class AgentProcess {
 public:
  using Done = std::function<void(Result<agent::Delivery>)>;

  // `offer_to_kubelet` is called regularly once it can serve.
  AgentProcess(const std::string& node, const Gibibytes& cards, std::string boot_id,
               agent::ShareStore& shares, std::function<void()> offer_to_kubelet);
  AgentProcess(const AgentProcess&) = delete;
  AgentProcess& operator=(const AgentProcess&) = delete;
  ~AgentProcess();

  [[nodiscard]] const agent::NodeState& state() const { return state_; }

  void BeforeRegistering();
  // One call at a time. If it crashes first, `done` is never called.
  void Allocate(const agent::AllocateCall& call, const Done& done);
  [[nodiscard]] bool IsAllocating() const { return is_allocating_; }

  // One of these two at a time. `done` gets the cards that the CDI file names, or none on an error.
  void Prepare(const kube::Ref& claim, const std::function<void(std::set<std::string>)>& done);
  void Unprepare(const kube::Ref& claim, const std::function<void()>& done);

 private:
  void StartMigManager();
  void Run(agent::ShareStore& shares, const std::function<void()>& offer_to_kubelet);

  const agent::Settings settings_;
  const std::string boot_id_;
  const std::shared_ptr<kube::Login> login_;
  agent::NodeState state_;
  const agent::Offers offers_;
  agent::NodePublisher publisher_;
  kube::Client client_;
  std::optional<agent::MigManager> mig_;
  std::optional<agent::PodAllocator> pod_allocator_;
  std::optional<agent::ClaimAllocator> claim_allocator_;
  bool is_allocating_ = false;
  std::optional<Task> preparing_;
  std::optional<Task> allocating_;
  Thread auditing_;
  Thread tending_instances_;
  Task main_;
};

}  // namespace gpuslice::simulation

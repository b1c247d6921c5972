#pragma once

#include <mutex>

#include "agent/devices/nvml_tasks.h"
#include "agent/grants/node_state.h"
#include "agent/mig/instance_store.h"
#include "base/log.h"
#include "kube/events.h"

namespace gpuslice::agent {

// Creates the MIG instances that pods are granted on on-demand cards, and destroys each once its pod has
// ended. No instance passes from one pod to the next. Thread-safe, and every call can block on NVML.
class MigManager {
 public:
  struct Options {
    DiscoveryOptions discovery;
    std::string state_folder;
    std::string boot_id;
    Duration pause;  // Between two looks at a card on which nothing of ours has changed.
  };

  // It first restores what a reboot or a reset has taken from `pods`, because the kubelet starts their
  // containers again without asking. None stands for pods that are not known.
  MigManager(Options options, NodeState& state, kube::EventPoster post, const std::optional<Pods>& pods);

  // The instance as a MIG device. The pod must have been granted it.
  Result<Card> Provide(const std::string& pod_uid, const MigInstance& instance);

  // Call it several times a second, from one thread.
  void Tick();

  // The UUIDs of the cards that have an instance of ours. It does not block.
  [[nodiscard]] std::set<std::string> CardsInUse() const;

 private:
  using IsAlive = std::function<bool(const std::string& pod_uid)>;

  // These need `mutex_`. Each keeps `existing` as the card has them.
  [[nodiscard]] const ExistingInstance* FindOurs(const MigInstance& instance,
                                                 const Instances& existing) const;
  Result<> Create(const Card& card, const MigInstance& instance, const std::string& pod_uid,
                  Instances& existing);
  Result<> Destroy(const Card& card, const MigInstance& instance, Instances& existing);
  Result<> Restore(const Card& card, const MigInstance& instance, Instances& existing);
  Result<> MakeWayFor(const Card& card, const MigInstance& wanted, const std::string& pod_uid,
                      Instances& existing);
  [[nodiscard]] bool IsLost(const MigInstance& instance, const InstanceStore::Entry& entry) const;
  void NoteLostInstances(const IsAlive& is_alive);
  void Reconcile(const Card& card, const IsAlive& is_alive);
  void NoteCardsInUse();

  const Options options_;
  NodeState& state_;
  const kube::EventPoster post_;
  std::mutex mutex_;
  InstanceStore store_;
  std::map<std::string, Time> looked_at_;  // By UUID, as is the next.
  std::map<std::string, log::RecurringProblem> troubles_;
  log::RecurringProblem record_trouble_{"the record of MIG instances can be written again"};
  mutable std::mutex in_use_mutex_;
  std::set<std::string> in_use_;
};

}  // namespace gpuslice::agent

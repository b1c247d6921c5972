#pragma once

#include <list>
#include <mutex>

#include "kube/client.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

// Reads and writes the ResourceClaims of the pods that are being scheduled, and tells the ledger what it
// finds without waiting for the watch. No call blocks. `client` must be stopped before this is destroyed.
class ClaimClient {
 public:
  using Done = std::function<void(Result<>)>;

  // A pod's claims by name, as the API server has just shown them. No other bind has its turn with any of
  // them while this exists.
  using Turn = std::shared_ptr<std::map<std::string, Json>>;

  ClaimClient(SchedulerCache& cache, kube::Client& client) : cache_(cache), client_(client) {}

  // kube-scheduler can ask about a pod before the watch has shown its claims.
  void ReadUnknown(const Pod& pod, Done done);

  // Reads those that are for our cards, or may be.
  void TakeTurn(const Pod& pod, std::function<void(Result<Turn>)> then);

  void Move(const Pod& pod, const Turn& turn, decltype(Booked::claims) cards_by_claim, Done done);

  // After a bind that was refused, kube-scheduler would offer only the same node again, and count the cards
  // as taken. This clears the allocations that nobody else can be using.
  void Deallocate(const Pod& pod, const Turn& turn, const std::function<void()>& then);

  // The same for the pods that filter has refused, as after a bind that a crash cut short. Call it regularly.
  void Tick();

 private:
  struct Waiter {
    std::vector<std::string> keys;  // As NAMESPACE/NAME.
    std::function<void()> start;
  };

  std::vector<std::string> ClaimsToRead(const Pod& pod, bool also_ours);
  void Read(const std::string& ns, std::vector<std::string> names, const Turn& into, Done done);
  // With no cards, it only clears the allocation.
  void Reallocate(const kube::Ref& pod, const Json& claim, const std::vector<ClaimedCard>& cards,
                  const Done& done);
  void Write(const Json& claim, std::function<void(Result<Json>)> then);
  Result<Json> Take(const kube::Reply& reply);
  void StartWaiters(const std::vector<std::string>& freed);

  SchedulerCache& cache_;
  kube::Client& client_;
  Time next_sweep_;
  std::mutex mutex_;
  std::set<std::string> in_turn_;
  std::list<Waiter> waiters_;
  // A call that was given up can keep its turn for longer than this lives.
  const std::shared_ptr<ClaimClient*> self_ = std::make_shared<ClaimClient*>(this);
};

}  // namespace gpuslice::scheduler

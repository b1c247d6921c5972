#pragma once

#include <list>

#include "simulation/control_plane.h"
#include "simulation/evictions.h"
#include "simulation/kubelet.h"
#include "simulation/moves.h"

namespace gpuslice::simulation {

// Checks what must always hold:
//   1. No card is used or granted past its size. One scheduler that is alone and never restarts does not book
//   past it either.
//   2. Each container has the card that its record names.
//   3. Nothing stays booked for a pod that is gone.
//   4. A pod that fits starts, and the agent refuses none that fits. A resize that fits is carried out.
//   5. Every eviction, ours or kube-scheduler's, leads to a more important pod getting a node.
//   6. A gang starts all at once, and none stays partly bound for longer than the operator allows.
//   7. A team stays within its borrow limit and gets its own quota back, and the evictions come to an end.
//   8. A move ends with a node for the replacement and for a pod that is no less important. After a fault it
//   may be given up instead. Either way, no room stays reserved.
//   9. A running pod keeps its MIG instance, no instance passes to another pod, and none outlasts its pod.
// Those from 3 on may take kSoon or, after a fault, kSoonAfterFault from its end. The kubelet admits one pod
// at a time, so a pod's time runs from the last Allocate too.
//
// One refusal is allowed: after a fault, of a pod with a fixed name that cannot be told from another.
class Promises {
 public:
  static constexpr Duration kSoon = 20s;            // kube-scheduler backs off for up to 10 s.
  static constexpr Duration kSoonAfterFault = 60s;  // A bind of unknown outcome holds its room for 40 s.

  Promises(const Store& store, std::list<Kubelet>& kubelets, std::list<ControlPlane>& planes,
           bool books_are_exact, scheduler::Options options);

  // Call it after every step. It returns the first promise that is broken, or "".
  std::string Check();

  // Whether nothing was owed at the last check.
  [[nodiscard]] bool AreSettled() const { return is_settled_; }

 private:
  struct AgentView {
    const AgentProcess* agent = nullptr;
    std::uint64_t generation = 0;
    std::vector<std::pair<std::string, Time>> holders;  // A kubelet that is behind admits pods that are gone.
  };

  void CheckCards(const Kubelet& kubelet);
  void CheckInstances(const Kubelet& kubelet);
  void FindWhoFits();
  [[nodiscard]] int HowManyFit(const Shape& shape) const;
  [[nodiscard]] bool CanReclaim(const Shape& shape) const;
  [[nodiscard]] bool MayRoomBeKeptFrom(const ApiPod& pod) const;
  [[nodiscard]] bool IsClaimCrowdedOut(const ApiPod& pod) const;
  void FindResizesThatFit();
  void FindPartialGangs();
  void CheckTeams();
  void CheckGangs();
  void CheckMoves(bool is_held_up);
  void ReadLog();
  [[nodiscard]] Gibibytes BookedOn(const Kubelet& kubelet, const std::string& except_uid) const;
  [[nodiscard]] bool HasDevicesFor(const Shape& shape, const Kubelet& kubelet) const;
  void CheckNewcomer(const Kubelet& kubelet);
  void CheckEvictions(bool is_held_up);
  void CheckBookings();
  void CheckGrants();
  void CheckBooking(const std::string& uid, const std::string& holder, Time since = {});
  // Something has been owed since then.
  bool IsOverdue(Time since);
  void Break(std::string promise);

  const Store& store_;
  std::list<Kubelet>& kubelets_;
  std::list<ControlPlane>& planes_;
  const bool books_are_exact_;
  const scheduler::Options options_;
  Moves moves_{store_, planes_};
  std::map<std::string, Time> stranded_since_;
  UnansweredEvictions evictions_;
  std::size_t revision_ = 0;
  std::uint64_t changes_ = 0;
  std::map<std::string, Time> gone_since_;  // These three are by UID.
  std::map<std::string, Time> fits_since_;
  std::map<std::string, Time> resize_fits_since_;
  std::map<std::string, Time> partial_since_;  // These two are by gang.
  std::set<std::string> have_lost_members_;
  TextMap instance_owners_;                       // By boot and UUID.
  std::map<std::string, Time> instance_used_at_;  // By UUID.
  struct Newcomer {
    std::string uid;
    bool has_always_fitted = true;
  };
  std::map<std::string, Newcomer> newcomers_;  // These two are by node.
  std::map<std::string, AgentView> agents_;
  bool is_settled_ = false;
  std::string broken_;
};

}  // namespace gpuslice::simulation

#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "kube/client.h"
#include "scheduler/extender/claim_client.h"
#include "scheduler/extender/protocol.h"

namespace gpuslice::scheduler {

// Books a pod and binds it with one API write, the Binding. A ResourceClaim that kube-scheduler has given
// other cards than the booked ones is moved first. The binds of a gang wait for each other. A waiting bind
// costs no thread. `client` must be stopped before the binder is destroyed.
class Binder {
 public:
  using Done = std::function<void(Result<>)>;

  Binder(SchedulerCache& cache, kube::Client& client, ClaimClient& claims)
      : cache_(cache), client_(client), claims_(claims) {}

  void Bind(const BindOrder& order, const Done& done);

  // Asks the API server about each booking that the watch has been slow to close, and releases those that
  // came to nothing. Call it regularly.
  void Audit();

 private:
  // A Binding that was sent, and whose booking is kept until the pod's real state is known.
  struct Write {
    BindOrder order;
    Time may_land_until;
    Time next_check;
  };
  enum class Finding : std::uint8_t { kLanded, kNeverWill, kUnknown };

  // A pod that is booked, and whose Binding has not been sent.
  struct Unwritten {
    BindOrder order;
    Booked booked;
    Done done;
    Pod pod;
  };
  using GangBinds = std::map<std::string, Unwritten>;  // By UID.

  void Send(Unwritten bind);
  void GiveUp(const Unwritten& bind, const std::string& why);
  void Settle(const std::string& gang);
  void BookAndWrite(const Pod& pod, const std::string& node, const Done& done);
  void BookAndMoveClaims(const Pod& pod, const std::string& node, const ClaimClient::Turn& turn,
                         const Done& done);
  Result<Unwritten> Book(const Pod& pod, const std::string& node, const Done& done);
  void SendWithItsGang(Unwritten bind);
  void OnWritten(Ledger::BookingId booking, const BindOrder& order, const kube::Reply& reply,
                 const Done& done);
  void Check(Ledger::BookingId booking, const Write& write, std::function<void(Finding)> then);

  SchedulerCache& cache_;
  kube::Client& client_;
  ClaimClient& claims_;
  std::mutex mutex_;
  std::map<Ledger::BookingId, Write> unconfirmed_;
  std::map<std::string, GangBinds> gangs_;
};

}  // namespace gpuslice::scheduler

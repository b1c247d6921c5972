#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <random>

#include "base/result.h"
#include "base/threads.h"
#include "dialect/fields.h"
#include "placement/judge.h"
#include "placement/victims.h"
#include "report/cause.h"
#include "scheduler/holds.h"
#include "scheduler/reservations.h"

namespace gpuslice::scheduler {

// What filter and prioritize are asked.
struct Question {
  Pod pod;
  std::vector<std::string_view> nodes;
  Ledger::Revision revision = 0;  // The pod's.
};

struct Verdict {
  std::vector<std::size_t> passed;  // Positions among the nodes offered, here and in a rejection.
  std::vector<Rejection> rejections;
};

struct Booked {
  Ledger::BookingId id = 0;  // 0, which is never open, where there is nothing to book.
  TextMap annotations;
};

// Every decision of the scheduler, made from memory under one short lock. It does no I/O and is told the
// time.
class Books {
 public:
  explicit Books(std::unique_ptr<Policy> policy) : policy_(std::move(policy)) {}

  void WithLedger(const std::function<void(Ledger&)>& use);

  // Nodes that are refused for the same reason get the same message, with the best figure among them, because
  // kube-scheduler counts nodes by identical text. A node that passes alone is held.
  Verdict Filter(const Question& question, Time now);

  // A score for each node, as ScoresFor gives them. The best is held.
  std::vector<int> Prioritize(const Question& question, Time now);

  // Checks the fit and books it in one step. It needs no earlier filter, and ends the pod's hold.
  Result<Booked> Book(const Pod& pod, const std::string& node, Time now);

  struct Blame {
    report::Cause cause;
    bool was_told = false;  // It is in what kube-scheduler says of the pod.
  };
  // Why no card takes a pod for which kube-scheduler found no node. None if one would.
  std::optional<Blame> WhyNoNode(const std::string& uid);

  // The pods that filter refused everywhere and that fit now, each returned once. kube-scheduler would
  // otherwise leave them for up to five minutes.
  std::vector<Pod> TakePodsThatFitNow(Time now);

  // Call it after each list of pods. The first counts.
  void NoteWhoWaitsAtStart();

  // The GPU pods that this instance has not refused, but another may have: those for which kube-scheduler
  // found no node, and all that waited at the start, since kube-scheduler's note of a refusal can be lost.
  std::vector<Pod> PodsRefusedElsewhere();

  // A pod that filter refused everywhere, and for which less important ones might make room.
  struct Claim {
    Pod pod;                         // As the watch shows it: filter is unauthenticated.
    std::vector<std::string> nodes;  // Of those that kube-scheduler offered.
    Time offered;
  };
  // The most important first, of those that `is_wanted` takes by their UID.
  std::vector<Claim> Claims(const std::function<bool(const std::string&)>& is_wanted);

  // The mildest over the claim's nodes. It takes the lock for one node at a time.
  std::optional<Eviction> PlanEviction(const Claim& claim, const std::set<std::string>& spared);

  // Whether filter refused it everywhere, and it has not fitted since.
  bool IsRefused(const std::string& uid);

  void Reserve(Pod placed);
  void EndReservation(const std::string& uid);

 private:
  struct Refused {
    Time since;
    Refusal nearest;
    QuotaUse least_use;
    std::vector<std::string> contested;  // The nodes of its claim.
    std::set<std::string> unchecked;     // Nodes that improved before the watch had shown the pod.
  };

  // Drops the holds that have run out, and lets the policy learn.
  void CatchUp(Time now);
  // Shows the judge the room that the pod has: beside others' holds, and not beside itself.
  void Brief(Judge& judge, const Pod& pod, const Account& account, Holds::Counted counted) const;
  void BriefOnAllNodes(Judge& judge, const Pod& pod, Holds::Counted counted) const;
  void Hold(Judge& judge, const Question& question, std::size_t node, Time now);
  [[nodiscard]] Judge JudgeOf(const Pod& pod) const { return {pod, *policy_, ledger_.AllowanceFor(pod)}; }
  [[nodiscard]] std::vector<std::string> ContestedNodes(const Question& question, const Verdict& verdict);
  [[nodiscard]] bool QuotaNowAllows(const Pod& pod, const Refused& refused) const;
  [[nodiscard]] bool FitsAny(const Pod& pod, const std::set<std::string>& nodes) const;

  const std::unique_ptr<Policy> policy_;
  std::mutex mutex_;
  Ledger ledger_;
  Holds holds_;
  Reservations reservations_;
  std::minstd_rand sampler_{RandomSeed()};
  std::map<std::string, Refused> refused_;  // By UID.
  std::optional<std::set<std::string>> waiting_at_start_;
};

}  // namespace gpuslice::scheduler

#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>

#include "base/result.h"
#include "dialect/fields.h"
#include "placement/judge.h"
#include "scheduler/holds.h"

namespace gpuslice::scheduler {

struct Rejection {
  std::size_t node = 0;  // Its position among those offered.
  std::string message;
  bool room_would_help = false;
};

struct Verdict {
  std::vector<std::size_t> passed;  // Positions among the nodes offered.
  std::vector<Rejection> rejected;
};

struct Booked {
  Ledger::BookingId id = 0;  // 0, which is never open, for a pod that needs none of our cards.
  TextMap annotations;
};

// Every decision of the scheduler, made from memory under one short lock. It does no I/O and is told the
// time.
class Books {
 public:
  explicit Books(const Policy& policy) : policy_(policy) {}

  void WithLedger(const std::function<void(Ledger&)>& use);

  // Nodes that are refused for the same reason get the same message, with the best figure among them, because
  // kube-scheduler counts nodes by identical text. A node that passes alone is held.
  Verdict Filter(const Pod& pod, std::span<const std::string> nodes, Time now);

  // A score for each node: 10 for the best, which is held; 1 to 5 for others that fit; else 0.
  std::vector<int> Prioritize(const Pod& pod, std::span<const std::string> nodes, Time now);

  // Checks the fit and books it in one step. It needs no earlier filter, and ends the pod's hold.
  Result<Booked> Book(const Pod& pod, const std::string& node, Time now);

  // The pods that filter refused everywhere and that fit now, each returned once. kube-scheduler would
  // otherwise leave them for up to five minutes.
  std::vector<Pod> TakePodsThatFitNow(Time now);

 private:
  enum class Holding : std::uint8_t { kCounted, kIgnored };
  struct Refused {
    Time since;
    std::set<std::string> unchecked;  // Nodes that improved before the watch had shown the pod.
  };

  [[nodiscard]] std::expected<Fit, Refusal> Judge(const Pod& pod, const std::string& node,
                                                  SearchBudget& budget,
                                                  Holding holding = Holding::kCounted) const;
  [[nodiscard]] bool FitsAny(const Pod& pod, const std::set<std::string>& nodes) const;

  const Policy& policy_;
  std::mutex mutex_;
  Ledger ledger_;
  Holds holds_;
  std::map<std::string, Refused> refused_;  // By UID.
};

}  // namespace gpuslice::scheduler

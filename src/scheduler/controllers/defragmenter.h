#pragma once

#include "api/mobility.h"
#include "base/log.h"
#include "base/rate_limit.h"
#include "cluster/volumes.h"
#include "placement/plan/move_budget.h"
#include "scheduler/controllers/evictor.h"
#include "scheduler/controllers/node_directory.h"

namespace gpuslice::scheduler {

// Moves running pods so that a refused pod or gang can start. Use it from the evictor's thread, while the
// cache is current. Its calls block on the API server.
class Defragmenter {
 public:
  Defragmenter(SchedulerCache& cache, kube::Client& client, Evictor& evictor, const NodeDirectory& nodes,
               const Options& options)
      : cache_(cache),
        client_(client),
        evictor_(evictor),
        nodes_(nodes),
        mode_(options.defragmentation),
        moves_per_hour_(options.moves_per_hour) {}

  // Call it regularly. It also answers kubectl gpuslice defragment, whatever the mode.
  void Tick();

  // For a pod that is about to have these victims evicted. It returns whether pods were moved for it instead.
  Result<bool> MoveInstead(const std::string& uid, const Victims& victims);

  [[nodiscard]] std::int64_t moves() const { return moves_; }  // So far. Safe from any thread.

 private:
  using MoveTask = SchedulerCache::MoveTask;

  struct Scope {
    std::size_t most_moves = MoveBudget::kFull;
    bool moves_equals = true;
    std::optional<std::vector<std::string>> only;
  };

  [[nodiscard]] std::size_t MostMovesFor(const MoveTask& task) const;
  // It plans again until the API server would allow the evictions.
  Result<MovePlan> PlanChecked(const MoveTask& task, const Scope& scope);
  Result<> Pursue(const std::string& uid);
  Result<bool> CarryOut(const MoveTask& task, const MovePlan& plan);
  void AnswerRequests();
  // None while the pod has yet to be refused again.
  Result<std::optional<MoveAnswer>> AnswerTo(const Pod& pod);

  SchedulerCache& cache_;
  kube::Client& client_;
  Evictor& evictor_;
  const NodeDirectory& nodes_;
  const Defragmentation mode_;
  const int moves_per_hour_;
  cluster::Volumes volumes_{client_};
  MoveBudget budget_;
  Time refilled_at_ = Clock::now();
  Time next_round_;
  std::map<std::string, std::string> answered_;  // By UID, the ID of the request.
  // By namespace. Anyone who may edit a pod can ask, and would hold room with no end.
  std::map<std::string, RateLimit> requests_;
  std::atomic<std::int64_t> moves_ = 0;
  log::RecurringProblem trouble_{"pods can be moved again"};
};

}  // namespace gpuslice::scheduler

#pragma once

#include "base/log.h"
#include "scheduler/controllers/defragmenter.h"

namespace gpuslice::scheduler {

// Finds room for the gangs that wait, and evicts for them. It also evicts what is left of a gang that holds
// cards and cannot become whole.
class GangStarter {
 public:
  GangStarter(SchedulerCache& cache, kube::Client& client, Evictor& evictor, Defragmenter& defragmenter)
      : cache_(cache), client_(client), evictor_(evictor), defragmenter_(defragmenter) {}

  // Call it regularly, from the evictor's thread, while the cache is current. It blocks on the API server.
  void Tick();

 private:
  // When each gang is next due, for a job that costs API calls.
  class Turns {
   public:
    // A few of those that are due. It forgets the others.
    std::vector<std::string> Take(const std::vector<std::string>& gangs, Duration interval);

   private:
    std::map<std::string, Time> due_;
  };

  void ReadPodGroup(const std::string& gang);
  Result<> Start(const std::string& gang);
  Result<> CarryOut(const std::string& gang, const Pod& first, const GangPlan& plan);
  Result<bool> IsOutdated(const Victims& victims);
  Result<> EndPartial(const std::string& name);
  Result<> CountSucceeded(const std::string& name);

  SchedulerCache& cache_;
  kube::Client& client_;
  Evictor& evictor_;
  Defragmenter& defragmenter_;
  Turns pod_groups_;
  Turns incomplete_;
  Turns partial_;
  std::map<std::string, std::string> reported_;  // By gang, the reason of the last event about its plan.
  log::RecurringProblem trouble_{"groups of pods are started again"};
};

}  // namespace gpuslice::scheduler

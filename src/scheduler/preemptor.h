#pragma once

#include "base/log.h"
#include "kube/api.h"
#include "kube/events.h"
#include "scheduler/books.h"

namespace gpuslice::scheduler {

enum class Preemption : std::uint8_t { kOff, kReport, kOn };

// Evicts less important pods for one that no card can take, and keeps their room for it. kube-scheduler's own
// preemption cannot: it does not see a card that is full while the node's total is not. Only an instance that
// kube-scheduler is calling has any claims to act on.
class Preemptor {
 public:
  Preemptor(Books& books, kube::Client& client, Preemption mode)
      : books_(books), client_(client), mode_(mode) {}

  // Call it regularly, from one thread, while the books are current. It blocks on the API server.
  void Tick();

 private:
  struct Attempt {
    Time next_try;
    bool has_reservation = false;
    std::vector<std::string> victims;  // Their UIDs.
    Time victims_seen;                 // When one was last left.
    std::set<std::string> reasons_posted;
  };

  void EndWhatIsOver();
  void EndReservation(const std::string& uid, Attempt& attempt);
  Result<> Pursue(const Books::Claim& claim, Attempt& attempt);
  Result<std::optional<Eviction>> FindAllowed(const Books::Claim& claim, Attempt& attempt);
  Result<> Carry(const Eviction& eviction, Attempt& attempt);
  void Post(const Pod& pod, const std::string& reason, const std::string& message);
  void PostOnce(const Pod& pod, Attempt& attempt, const std::string& reason, const std::string& message);

  Books& books_;
  kube::Client& client_;
  const kube::EventPoster post_ = kube::PosterOn(client_);
  const Preemption mode_;
  std::map<std::string, Attempt> attempts_;  // By the claimant's UID.
  log::RecurringProblem trouble_{"preemption works again"};
};

}  // namespace gpuslice::scheduler

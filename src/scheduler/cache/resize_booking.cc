// The part of SchedulerCache that books the growth of running pods, for which their agents ask.
#include "placement/fit/growth.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

std::vector<SchedulerCache::ResizeAnswer> SchedulerCache::BookResizes(Time now) {
  std::vector<ResizeAnswer> answers;
  std::unique_lock lock(mutex_);
  // The lock is taken for one node at a time, so that filter does not wait for them all.
  for (const std::string& name : std::set(ledger_.NodesThatAskToResize())) {
    lock.unlock();
    lock.lock();
    CatchUp(now);
    const Node* node = ledger_.FindNode(name);
    if (node == nullptr || !IsServing(*node)) continue;
    for (const auto& [uid, resize] : std::map(node->resizes)) {
      const Pod* pod = resize.ask_id != 0 ? ledger_.FindPod(uid) : nullptr;
      if (pod == nullptr || pod->node != name) continue;
      ResizeAnswer& answer = answers.emplace_back(kube::RefTo(*pod), ResizeBooking{.ask_id = resize.ask_id});
      if (pod->booked_resize == resize.ask_id) continue;
      // Room that is kept for a waiting pod is not for a running one that is no more important.
      const NodeInfo& info = *ledger_.FindNodeInfo(name);
      answer.booking.refusal =
          WhyNoRoomToResize(*pod, resize.asked, info.node, OccupancyFor(*pod, info, kEvicting).booked,
                            ledger_.AllowanceFor(*pod, kEvicting))
              .advice();
      if (answer.booking.IsBooked()) ledger_.BookResize(uid, resize.ask_id);
    }
  }
  return answers;
}

}  // namespace gpuslice::scheduler

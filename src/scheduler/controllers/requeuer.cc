#include "scheduler/controllers/requeuer.h"

#include "api/records.h"

namespace gpuslice::scheduler {
namespace {

constexpr int kPatchesPerTick = 20;
// kube-scheduler can be this late in marking a pod that the process before this one refused.
constexpr std::chrono::seconds kTimeToInherit(60);

// An extender has no call that has kube-scheduler try a pod again. Any change to the pod does, so this
// patches an annotation.
kube::Call RequeueCall(const kube::Ref& pod) {
  return kube::AnnotatePod(pod, ToJson({{kRetryAnnotation, std::to_string(UnixNanoseconds())}}),
                           std::chrono::seconds(10));
}

}  // namespace

void Requeuer::Tick() {
  const Time now = Clock::now();
  queue_.append_range(cache_.TakePodsToRequeue(now));
  if (now >= next_round_) {
    next_round_ = now + std::chrono::seconds(1);
    QueueInheritedPods(now);
    const std::scoped_lock lock(mutex_);
    queue_.append_range(std::exchange(failed_, {}));
  }
  int sent = 0;
  for (; sent < kPatchesPerTick && !queue_.empty(); queue_.pop_front(), ++sent) Requeue(queue_.front());
  for (; sent < kPatchesPerTick && !inherited_queue_.empty(); inherited_queue_.pop_front()) {
    if (cache_.IsRefused(inherited_queue_.front().uid)) continue;  // It has come by itself.
    Requeue(inherited_queue_.front());
    ++sent;
  }
}

// Whom filter refused is known only in memory. After a restart, one more try for each of those pods brings
// that back.
void Requeuer::QueueInheritedPods(Time now) {
  started_ = started_.value_or(now);
  if (now - *started_ > kTimeToInherit) {
    inherited_.clear();
    return;
  }
  for (auto& [pod, has_no_node] : cache_.PodsRefusedElsewhere()) {
    if (inherited_.emplace(pod.uid, has_no_node).second) inherited_queue_.push_back(std::move(pod));
  }
}

void Requeuer::Requeue(const kube::Ref& pod) {
  client_.Send(RequeueCall(pod), [this, pod](const kube::Reply& reply) {
    const int status = reply ? 200 : reply.error().status;
    const std::scoped_lock lock(mutex_);
    if (reply) trouble_.Clear();
    if (reply || kube::IsOutdated(reply.error())) return;
    trouble_.Report("cannot have kube-scheduler try pods again: " + kube::Describe(reply.error()));
    if (status / 100 != 4 || status == 401 || status == 429) failed_.push_back(pod);
  });
}

}  // namespace gpuslice::scheduler

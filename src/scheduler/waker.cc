#include "scheduler/waker.h"

#include "base/log.h"
#include "dialect/records.h"

namespace gpuslice::scheduler {
namespace {

constexpr int kPatchesPerTick = 20;

}  // namespace

kube::Call RequeueCall(const kube::Ref& pod) {
  return kube::AnnotatePod(pod, ToJson({{kRetryAnnotation, std::to_string(UnixNanoseconds())}}),
                           std::chrono::seconds(10));
}

void Waker::Tick() {
  for (const Pod& pod : books_.TakePodsThatFitNow(Clock::now())) queue_.push_back(kube::RefTo(pod));
  for (int sent = 0; sent < kPatchesPerTick && !queue_.empty(); ++sent) {
    const kube::Ref pod = std::move(queue_.front());
    queue_.pop_front();
    client_.Send(RequeueCall(pod), [pod](const kube::Reply& reply) {
      if (reply || reply.error().status == 404) return;
      log::Warn(pod.space + "/" + pod.name +
                " fits now but must wait for kube-scheduler's own retry: " + reply.error().message);
    });
  }
}

}  // namespace gpuslice::scheduler

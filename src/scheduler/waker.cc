#include "scheduler/waker.h"

#include "base/log.h"
#include "dialect/records.h"

namespace gpuslice::scheduler {
namespace {

constexpr int kPatchesPerTick = 20;

}  // namespace

void Waker::Tick() {
  for (const Pod& pod : books_.TakePodsThatFitNow(Clock::now())) queue_.push_back(kube::RefTo(pod));
  for (int sent = 0; sent < kPatchesPerTick && !queue_.empty(); ++sent) {
    const kube::Ref pod = std::move(queue_.front());
    queue_.pop_front();
    const JsonObject annotation = ToJson({{kRetryAnnotation, std::to_string(UnixNanoseconds())}});
    client_.Send(
        kube::AnnotatePod(pod, annotation, std::chrono::seconds(10)), [pod](const kube::Reply& reply) {
          if (reply || reply.error().status == 404) return;
          log::Warn(pod.space + "/" + pod.name +
                    " fits now but must wait for kube-scheduler's own retry: " + reply.error().message);
        });
  }
}

}  // namespace gpuslice::scheduler

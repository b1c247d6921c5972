#include "scheduler/controllers/resize_booker.h"

namespace gpuslice::scheduler {

void ResizeBooker::Tick() {
  using namespace std::chrono_literals;
  constexpr int kMostAnswersPerTick = 20;
  const Time now = Clock::now();
  std::map<std::string, Sent> open;
  int answers = 0;
  for (const SchedulerCache::ResizeAnswer& answer : cache_.BookResizes(now)) {
    Sent& sent = open[answer.pod.uid] = std::move(sent_[answer.pod.uid]);
    const bool is_news =
        sent.booking.ask_id != answer.booking.ask_id || sent.booking.IsBooked() != answer.booking.IsBooked();
    // An answer is repeated while its ask is open. That makes up for a write that failed, and for one of
    // another instance that knew less and came later.
    if ((!is_news && now < sent.again_at) || ++answers > kMostAnswersPerTick) continue;
    sent = {.booking = answer.booking, .again_at = now + (answer.booking.IsBooked() || is_news ? 2s : 15s)};
    Send(answer);
  }
  sent_ = std::move(open);
}

void ResizeBooker::Send(const SchedulerCache::ResizeAnswer& answer) {
  const JsonObject annotations = {{kResizeBookingAnnotation, WriteResizeBooking(answer.booking)}};
  client_.Send(kube::AnnotatePod(answer.pod, annotations, std::chrono::seconds(10)),
               [this](const kube::Reply& reply) {
                 const std::scoped_lock lock(mutex_);
                 if (reply) {
                   trouble_.Clear();
                 } else if (!kube::IsOutdated(reply.error())) {
                   trouble_.Report("cannot book a pod's resize: " + kube::Describe(reply.error()));
                 }
               });
}

}  // namespace gpuslice::scheduler

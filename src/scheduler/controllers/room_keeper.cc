#include "scheduler/controllers/room_keeper.h"

#include "api/records.h"

namespace gpuslice::scheduler {

void RoomKeeper::Tick() {
  const Time now = Clock::now();
  if (now < next_round_) return;
  next_round_ = now + std::chrono::seconds(1);
  std::map<std::string, kube::Ref> before = std::exchange(keepers_, {});
  for (const auto& [pod, node, until, holds_off_equals] : cache_.KeepRoom(now)) {
    keepers_[pod.uid] = pod;
    // Most waits end in an eviction within a moment, and are not worth a write.
    if (before.erase(pod.uid) == 0) continue;
    const std::int64_t seconds =
        (UnixNanoseconds() + std::chrono::nanoseconds(until - now).count()) / 1'000'000'000;
    Show(pod, KeptRoom{.node = node, .until = seconds, .holds_off_equals = holds_off_equals});
  }
  for (const auto& [uid, pod] : before) Show(pod, std::nullopt);
}

// A write that fails is repeated in the next round, since the pod still shows otherwise.
void RoomKeeper::Show(const kube::Ref& pod, const std::optional<KeptRoom>& kept) {
  bool is_shown = true;
  cache_.WithLedger([&](const Ledger& ledger) {
    const Pod* seen = ledger.FindPod(pod.uid);
    if (seen == nullptr || !ledger.NodesOf(pod.uid).empty()) return;
    const KeptRoom* shown = seen->kept.get();
    is_shown = shown == nullptr || !kept
                   ? shown == nullptr && !kept
                   : shown->node == kept->node && shown->holds_off_equals == kept->holds_off_equals &&
                         std::abs(shown->until - kept->until) < 10;
  });
  if (is_shown) return;
  const JsonObject annotations = {{kKeptAnnotation, kept ? Json(WriteKeptRoom(*kept)) : Json()}};
  client_.Send(kube::AnnotatePod(pod, annotations, std::chrono::seconds(10)), [](const kube::Reply&) {});
}

}  // namespace gpuslice::scheduler

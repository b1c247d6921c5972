#include "agent/publish/volcano_peer.h"

#include <absl/time/clock.h>
#include <absl/time/time.h>

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

// The lock exists so that a plugin can guess the pod, which this one need not. So one whose pod never came is
// released long before Volcano's own five minutes.
constexpr Duration kPatienceForLock = 15s;

}  // namespace

bool IsHandshakeDue(std::string_view handshake, Clock::duration since_last_answer) {
  if (handshake.starts_with("Reported")) return false;
  // Volcano asks again as soon as it is answered, by a write that holds up its scheduling, and allows 60 s.
  // While the handshake is missing or "Deleted", it does not use the node.
  return since_last_answer >= (handshake.starts_with("Requesting") ? 30s : 5s);
}

void VolcanoPeer::Settled(const Pod& pod) {
  for (Lock& lock : locks_) {
    if (Uses(pod.request, lock.spelling)) lock.settled_until = Clock::now() + 2s;
  }
}

bool VolcanoPeer::IsDue(Lock& lock, const TextMap& annotations, Time now) {
  const std::string value = ValueOf(annotations, lock.annotation);
  if (value != lock.value) lock.release_at = now + kPatienceForLock;
  lock.value = value;
  // An annotation named "gpu" may be anyone's.
  absl::Time taken;
  if (!absl::ParseTime(absl::RFC3339_full, value, &taken, nullptr)) return false;
  if (now < std::exchange(lock.settled_until, Time())) lock.release_at = now;
  return now >= lock.release_at;
}

void VolcanoPeer::Tick() {
  const Time now = Clock::now();
  const bool is_vgpu = node_.spellings.contains(Spelling::kVolcanoVgpu);
  if ((!is_vgpu && !node_.spellings.contains(Spelling::kVolcano)) || now < next_try_) return;
  const std::optional<SeenNode> seen = publisher_.Seen();
  if (!seen) return;

  JsonObject annotations;
  for (Lock& lock : locks_) {
    if (node_.spellings.contains(lock.spelling) && IsDue(lock, seen->annotations, now))
      annotations[lock.annotation] = nullptr;
  }
  const bool shakes =
      is_vgpu && IsHandshakeDue(ValueOf(seen->annotations, volcano_vgpu::kHandshake),
                                last_handshake_ ? now - *last_handshake_ : Clock::duration::max());
  if (shakes)
    annotations[volcano_vgpu::kHandshake] = "Reported " + absl::FormatTime(absl::Now(), absl::UTCTimeZone());
  if (annotations.empty()) return;

  const JsonObject patch = {{"metadata", JsonObject{{"annotations", annotations}}}};
  const kube::Reply reply = client_.Do(kube::PatchNodeStatus(node_.name, patch, 10s));
  if (!reply) {
    trouble_.Report("cannot answer Volcano's scheduler: " + kube::Describe(reply.error()));
    next_try_ = Clock::now() + 2s;
    return;
  }
  trouble_.Clear();
  if (shakes) last_handshake_ = now;
  for (Lock& lock : locks_) {
    // The watch shows a released lock for a moment longer.
    if (annotations.contains(lock.annotation)) lock.release_at = now + kPatienceForLock;
  }
}

}  // namespace gpuslice::agent

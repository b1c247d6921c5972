#include "limiter/in_flight.h"

#include <pthread.h>

#include <csignal>

#include "limiter/captures.h"
#include "limiter/control.h"
#include "limiter/freestanding/waiting.h"
#include "limiter/stream_queue.h"

namespace gpuslice::limiter {
namespace {

// A gate that closes stops no work that is queued already, so this bounds how long a neighbour waits. With
// less than the driver's turn, the process would not fill its turns.
constexpr std::uint64_t kWorkInFlight = 4 * share::kMillisecond;

struct CardQueues {
  pthread_mutex_t mutex;
  // By stream, because a kernel may spin until another stream's later kernel has run. Launches on further
  // streams are not followed.
  std::array<StreamQueue*, 64> streams;
};

// NOLINTNEXTLINE(performance-enum-size): a futex is 32 bits.
enum class Watcher : std::uint32_t { kNone, kPolling, kAsleep };

struct Following {
  std::array<CardQueues, share::kMostCards> cards;
  std::atomic<Watcher> watcher;
  std::atomic<bool> is_paused;
  std::atomic<bool> is_exiting;
};
constinit Following following{};

class QueuesLock {
 public:
  explicit QueuesLock(Card card) : queues_(following.cards[card]) { pthread_mutex_lock(&queues_.mutex); }
  QueuesLock(const QueuesLock&) = delete;
  QueuesLock& operator=(const QueuesLock&) = delete;
  ~QueuesLock() { pthread_mutex_unlock(&queues_.mutex); }

  [[nodiscard]] std::span<StreamQueue*> InUse() const {
    return {queues_.streams.begin(), std::ranges::find(queues_.streams, nullptr)};
  }

  [[nodiscard]] StreamQueue* Find(const Stream& stream) const {
    for (StreamQueue* queue : InUse()) {
      if (queue->IsOf(stream.context, StreamKey(stream.handle))) return queue;
    }
    return nullptr;
  }

  // Null if all are busy. It takes an idle stream's queue only then, since that knows its kernels' length.
  [[nodiscard]] StreamQueue* FindOrAssign(const Stream& stream) const {
    if (StreamQueue* known = Find(stream)) return known;
    const std::span<StreamQueue*> used = InUse();
    const auto free = std::ranges::find_if(used, &StreamQueue::IsFree);
    StreamQueue* queue = free != used.end() ? *free : nullptr;
    if (used.size() < queues_.streams.size()) queue = queues_.streams[used.size()] = Make<StreamQueue>();
    if (queue == nullptr) return nullptr;
    if (queue->context() != stream.context) queue->Clear();
    queue->Assign(stream.context, StreamKey(stream.handle));
    return queue;
  }

 private:
  CardQueues& queues_;
};

bool MayUseEvents() { return !following.is_paused && !following.is_exiting; }

void ShowInFlight(Card card, const QueuesLock& queues) {
  std::size_t launches = 0;
  for (const StreamQueue* queue : queues.InUse()) launches += queue->size();
  ActivityOn(card)->in_flight = launches;
  ++ActivityOn(card)->pulse;
}

void PollQueue(Card card, StreamQueue& queue) {
  ActivityOn(card)->completions += queue.Poll(share::Now(), TheControl().cards[card].processes);
}

// Returns how long to wait for the next poll, or 0 if nothing is in flight. The card counts as in use until
// that poll, so it comes sooner the less work is left.
std::uint64_t PollAllCards() {
  std::uint64_t least_left = 0;
  for (Card card = 0; card < TheLimits().count; ++card) {
    const QueuesLock queues(card);
    for (StreamQueue* queue : queues.InUse()) {
      if (MayUseEvents()) PollQueue(card, *queue);
      if (queue->size() == 0) continue;
      const std::uint64_t left = MayUseEvents() ? std::max<std::uint64_t>(queue->WorkLeft(), 1) : UINT64_MAX;
      least_left = least_left == 0 ? left : std::min(least_left, left);
    }
    // During a capture it is not known what is in flight, and a pulse that stands still says so.
    if (MayUseEvents()) ShowInFlight(card, queues);
  }
  return least_left == 0 ? 0 : std::clamp(least_left / 4, 150 * share::kMicrosecond, share::kMillisecond);
}

void* Watch(void* /*unused*/) {
  in_hook = true;
  // In case a capture is begun by a call that is newer than the hooks.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  DRIVER(cuThreadExchangeStreamCaptureMode)(&mode);
  while (!following.is_exiting) {
    if (const std::uint64_t pause = PollAllCards(); pause > 0) {
      share::SleepWhile(following.watcher, Watcher::kPolling, pause);
      continue;
    }
    // A launch from now on wakes it, and the second poll sees any that came just before.
    following.watcher = Watcher::kAsleep;
    if (PollAllCards() > 0) following.watcher = Watcher::kPolling;
    share::SleepWhile(following.watcher, Watcher::kAsleep, 5 * share::kSecond);
    if (Watcher asleep = Watcher::kAsleep; following.watcher.compare_exchange_strong(asleep, Watcher::kNone))
      return nullptr;
  }
  following.watcher = Watcher::kNone;
  return nullptr;
}

// The driver's own exit handlers, which were registered earlier, run after this.
void StopBeforeExit() {
  following.is_exiting = true;
  const std::uint64_t deadline = share::Now() + (100 * share::kMillisecond);
  share::WakeAll(following.watcher);
  while (following.watcher != Watcher::kNone && share::Now() < deadline) usleep(100);
}

// The library does not link libpthread, but the driver does.
bool StartWatcher() {
  auto* create = reinterpret_cast<decltype(pthread_create)*>(share::FindNextExport("pthread_create"));
  auto* detach = reinterpret_cast<decltype(pthread_detach)*>(share::FindNextExport("pthread_detach"));
  if (create == nullptr || detach == nullptr) return false;
  static constinit std::atomic<bool> has_exit_handler = false;
  if (!has_exit_handler.exchange(true)) static_cast<void>(std::atexit(StopBeforeExit));
  // The program's signals are not for this thread. NOLINTBEGIN(concurrency-mt-unsafe): on Linux it is per
  // thread.
  sigset_t all{};
  sigset_t before{};
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const bool has_started = create(&thread, nullptr, Watch, nullptr) == 0;
  sigprocmask(SIG_SETMASK, &before, nullptr);
  // NOLINTEND(concurrency-mt-unsafe)
  if (has_started) detach(thread);
  return has_started;
}

// Without a watcher, launches are polled only when the next one has to wait.
void WakeWatcher() {
  if (following.watcher == Watcher::kPolling) return;
  const Watcher was = following.watcher.exchange(Watcher::kPolling);
  if (was == Watcher::kAsleep) share::WakeAll(following.watcher);
  if (was == Watcher::kNone && !StartWatcher()) {
    Say("cannot start a thread, so this process's GPU time is counted less exactly; raise the pod's limit on "
        "PIDs");
  }
}

}  // namespace

Backlog BacklogOf(const Stream& stream, bool polls) {
  const QueuesLock queues(stream.card);
  StreamQueue* queue = MayUseEvents() ? queues.Find(stream) : nullptr;
  if (queue == nullptr) return {};
  if (polls) {
    PollQueue(stream.card, *queue);
    ShowInFlight(stream.card, queues);
  }
  return {.is_empty = queue->size() == 0, .is_full = queue->WorkLeft() >= kWorkInFlight};
}

void FollowLaunch(const Stream& stream) {
  StreamQueue* queue = nullptr;
  CUevent event = nullptr;
  {
    const QueuesLock queues(stream.card);
    queue = MayUseEvents() ? queues.FindOrAssign(stream) : nullptr;
    event = queue != nullptr ? queue->TakeEvent() : nullptr;
  }
  if (event == nullptr) return;
  const bool was_recorded = DRIVER(cuEventRecord)(event, stream.handle) == CUDA_SUCCESS;
  {
    const QueuesLock queues(stream.card);
    queue->Return(event, was_recorded, share::Now());
    ShowInFlight(stream.card, queues);
  }
  WakeWatcher();
}

void PauseForCapture() {
  following.is_paused = true;
  for (Card card = 0; card < TheLimits().count; ++card) const QueuesLock wait_for_calls(card);
}

void ResumeAfterCaptures() { following.is_paused = false; }

bool IsPausedForCapture() { return following.is_paused; }

void ForgetLaunches() {
  for (Card card = 0; card < TheLimits().count && ActivityOn(card) != nullptr; ++card) {
    const QueuesLock queues(card);
    for (StreamQueue* queue : queues.InUse()) queue->Clear();
    ShowInFlight(card, queues);
  }
}

void DropLaunchesUnread() {
  following.cards = {};
  following.watcher = Watcher::kNone;
  following.is_paused = false;
}

}  // namespace gpuslice::limiter

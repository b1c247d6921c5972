#include "limiter/container.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <utility>

#include "limiter/control.h"
#include "limiter/in_flight.h"
#include "limiter/records.h"

// What pthread_atfork calls. It is weak because musl lacks it, and would then not start the program at all.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): glibc's name.
extern "C" [[gnu::weak, gnu::visibility("default")]] int __register_atfork(void (*)(), void (*)(), void (*)(),
                                                                           void*);

namespace gpuslice::limiter {
namespace {

using Path = std::array<char, PATH_MAX>;

enum class Opened : std::uint8_t { kNothing, kLimits, kLedger, kSlot };

constinit pthread_mutex_t records_mutex = PTHREAD_MUTEX_INITIALIZER;
// Fork waits for this one alone. It is never held across a call to the driver, whose own fork handlers take
// locks too.
constinit pthread_mutex_t opening_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit std::atomic<Opened> opened = Opened::kNothing;
constinit std::atomic<bool> has_fork_handlers = false;
constinit bool has_complained = false;
// Other threads read it only once it is complete, and until then see kNoLimits.
constinit share::Limits limits;
constexpr share::Limits kNoLimits;
constinit share::UsageFile ledger;
constinit Path ledger_path{};

void PathBesideLibrary(const char* file, Path& path) {
  const char* library = share::OwnPath();
  const char* slash = std::strrchr(library, '/');
  std::snprintf(path.data(), path.size(), "%.*s%s",
                slash != nullptr ? static_cast<int>(slash + 1 - library) : 0, library, file);
}

bool Complain(const char* path, const char* fault) {
  if (!std::exchange(has_complained, true)) {
    Say("%s %s, so %s; create the pod again, or tell the cluster's operator", path, fault,
        TheLimits().enforces ? "this process cannot use the GPU"
                             : "this process's GPU memory is not counted");
  }
  return false;
}

bool ReadLimits() {
  // Not on the stack, which may be a small thread's.
  static constinit Path path{};
  static constinit std::array<char, share::kLongestLimitsFile + 1> text{};
  PathBesideLibrary(share::kLimitsFile, path);
  const int file = open(path.data(), O_RDONLY | O_CLOEXEC);
  const ssize_t size = file >= 0 ? read(file, text.data(), text.size()) : -1;
  if (file >= 0) close(file);
  if (size < 0) return Complain(path.data(), "cannot be read");
  const share::Mistake mistake = share::ParseLimits({text.data(), static_cast<std::size_t>(size)}, limits);
  if (mistake.what == nullptr) return true;
  std::snprintf(text.data(), text.size(), "is broken at line %d: %s", mistake.line, mistake.what);
  return Complain(path.data(), text.data());
}

void OpenControl() {
  static constinit Path control_path{};
  static constinit Path activity_path{};
  PathBesideLibrary(share::kControlFile, control_path);
  PathBesideLibrary(share::kActivityFile, activity_path);
  MapControlFiles(control_path.data(), activity_path.data());
}

void BeforeFork() { pthread_mutex_lock(&opening_mutex); }
void AfterFork() { pthread_mutex_unlock(&opening_mutex); }

// Other threads may have been half way through any record, so the child drops them all unread.
void InChild() {
  records_mutex = PTHREAD_MUTEX_INITIALIZER;
  opening_mutex = PTHREAD_MUTEX_INITIALIZER;
  ledger.ForgetSlot();
  records = {};
  DropLaunchesUnread();
  if (opened == Opened::kSlot) opened = Opened::kLedger;
}

bool Open(Opened wanted) {
  if (opened == Opened::kNothing) {
    if (!ReadLimits()) return false;
    OpenControl();
    opened = Opened::kLimits;
  }
  if (opened == Opened::kLimits) {
    PathBesideLibrary(share::kLedgerFile, ledger_path);
    if (const char* fault = ledger.Open(ledger_path.data())) return Complain(ledger_path.data(), fault);
    opened = Opened::kLedger;
  }
  if (opened >= wanted) return true;
  if (const char* fault = ledger.Claim(static_cast<std::uint64_t>(getpid())))
    return Complain(ledger_path.data(), fault);
  ClaimActivity(ledger.OwnSlot());
  opened = Opened::kSlot;
  return true;
}

// By this the agent tells a container that has not used its card from one that the library did not reach.
[[gnu::constructor]] void NoteLoaded() {
  const int programs_errno = errno;
  Path path{};
  PathBesideLibrary(share::kLedgerFile, path);
  share::NoteLoaded(path.data());
  errno = programs_errno;
}

std::uint64_t ThreadsOn(CUdevice device) {
  int processors = 0;
  int threads = 0;
  DRIVER(cuDeviceGetAttribute)(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  DRIVER(cuDeviceGetAttribute)(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device);
  return static_cast<std::uint64_t>(processors) * static_cast<std::uint64_t>(threads);
}

}  // namespace

Lock::Lock() { pthread_mutex_lock(&records_mutex); }
Lock::~Lock() { pthread_mutex_unlock(&records_mutex); }
Unlocked::Unlocked() { pthread_mutex_unlock(&records_mutex); }
Unlocked::~Unlocked() { pthread_mutex_lock(&records_mutex); }

bool OpenContainer(Need need) {
  const Opened wanted = need == Need::kToHold ? Opened::kSlot : Opened::kLedger;
  if (opened.load(std::memory_order_acquire) >= wanted) return true;
  if (need == Need::kToHold) KeepCudaLoaded();
  if (!has_fork_handlers.exchange(true) && __register_atfork != nullptr)
    __register_atfork(BeforeFork, AfterFork, InChild, nullptr);
  pthread_mutex_lock(&opening_mutex);
  const bool is_open = Open(wanted);
  pthread_mutex_unlock(&opening_mutex);
  return is_open;
}

const share::Limits& TheLimits() {
  return opened.load(std::memory_order_acquire) >= Opened::kLimits ? limits : kNoLimits;
}
share::UsageFile& TheLedger() { return ledger; }

Card CardOf(CUdevice device) {
  // Ordinals differ from process to process, by CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER.
  const std::uint64_t key = KeyOf(device);
  if (const Card* known = records.cards_by_device.Find(key)) return *known;
  CUuuid uuid{};
  if (DRIVER(cuDeviceGetUuid_v2)(&uuid, device) != CUDA_SUCCESS &&
      DRIVER(cuDeviceGetUuid)(&uuid, device) != CUDA_SUCCESS)
    return kNoCard;
  const Card card = share::FindCard(limits, std::bit_cast<share::Uuid>(uuid));
  records.usages[card].device = device;
  records.usages[card].threads = ThreadsOn(device);
  records.usages[card].uuid = std::bit_cast<share::Uuid>(uuid);
  return records.cards_by_device.Put(key) = card;
}

// std::format needs libstdc++, and the compiler checks these formats too.
// NOLINTNEXTLINE(modernize-avoid-variadic-functions)
void Say(const char* format, ...) {
  std::array<char, 600> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "gpuslice: %s\n", text.data());
}

}  // namespace gpuslice::limiter

#include "agent/devices/nvml_helper.h"

#include <poll.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <thread>

#include "agent/devices/nvml_process.h"
#include "agent/devices/nvml_queries.h"
#include "agent/devices/nvml_tasks.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

void Tell(const JsonObject& message) {
  static std::mutex mutex;
  const std::string line = ToText(message) + '\n';
  const std::scoped_lock lock(mutex);
  if (write(STDOUT_FILENO, line.data(), line.size()) != std::ssize(line)) _exit(0);
}

// The agent's listening sockets would otherwise outlive it by a moment.
void CloseInheritedFiles() {
  std::vector<int> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error))
    files.push_back(static_cast<int>(ParseInteger(entry.path().filename().string()).value_or(0)));
  for (const int file : files) {
    if (file > STDERR_FILENO) close(file);
  }
}

nvmlReturn_t HandleAt(const Library& nvml, int index, nvmlDevice_t& device) {
  return NVML_CALL(nvml, nvmlDeviceGetHandleByIndex_v2, static_cast<unsigned>(index), &device);
}

// nvml.h does not promise that a card can be reached after NO_ATTACH, so that is tried on the first.
bool StartWithoutAttaching(const Library& nvml, const std::vector<CardName>& cards) {
  if (NVML_CALL(nvml, nvmlInitWithFlags, unsigned{NVML_INIT_FLAG_NO_ATTACH}) != NVML_SUCCESS) return false;
  unsigned count = 0;
  nvmlDevice_t device = nullptr;
  if (NVML_CALL(nvml, nvmlDeviceGetCount_v2, &count) == NVML_SUCCESS && count > 0) {
    Tell({{"count", count}});
    const nvmlReturn_t result = cards.empty() ? NVML_SUCCESS : HandleAt(nvml, cards.front().index, device);
    if (result == NVML_SUCCESS || result == NVML_ERROR_GPU_IS_LOST) return true;
  }
  static_cast<void>(NVML_CALL(nvml, nvmlShutdown));
  return false;
}

// Returns the number of cards.
Result<int> StartNvml(const Library& nvml, const NvmlOrder& order) {
  if (order.attaches_all || !StartWithoutAttaching(nvml, order.cards)) {
    if (const nvmlReturn_t result = NVML_CALL(nvml, nvmlInit_v2); result != NVML_SUCCESS) {
      return FailedError("NVML cannot start (" + nvml.Explain(result) + ")",
                         "load the NVIDIA driver, and check that nvidia-smi works on the node");
    }
  }
  unsigned count = 0;
  if (const nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetCount_v2, &count); result != NVML_SUCCESS) {
    return FailedError("NVML cannot count the cards (" + nvml.Explain(result) + ")",
                       "check them with nvidia-smi");
  }
  return static_cast<int>(count);
}

// By index, because the search by UUID fails while any card is lost. Indexes shift when a card is removed.
Result<nvmlDevice_t> FindDevice(const Library& nvml, const CardName& card, int count) {
  nvmlDevice_t device = nullptr;
  const nvmlReturn_t result = HandleAt(nvml, card.index, device);
  if (result == NVML_SUCCESS && (card.uuid.empty() || UuidOf(nvml, device) == card.uuid)) return device;
  if (result != NVML_SUCCESS && card.index < count) return FailedError(nvml.Explain(result));
  for (int index = 0; index < count; ++index) {
    if (HandleAt(nvml, index, device) == NVML_SUCCESS && UuidOf(nvml, device) == card.uuid) return device;
  }
  return FailedError("NVML no longer shows it");
}

// A set for each card, because a wait fails while any card of its set is lost.
Result<nvmlEventSet_t> RegisterForXids(const Library& nvml, nvmlDevice_t device) {
  nvmlEventSet_t events = nullptr;
  nvmlReturn_t result = NVML_CALL(nvml, nvmlEventSetCreate, &events);
  if (result != NVML_SUCCESS) return FailedError(nvml.Explain(result));
  result = NVML_CALL(nvml, nvmlDeviceRegisterEvents, device,
                     static_cast<unsigned long long>(nvmlEventTypeXidCriticalError), events);
  if (result == NVML_SUCCESS) return events;
  static_cast<void>(NVML_CALL(nvml, nvmlEventSetFree, events));  // A failure can leave the set undefined.
  return FailedError(nvml.Explain(result));
}

void TellXidsUntil(Time end, const Library& nvml, nvmlEventSet_t events, int index) {
  for (Time now = Clock::now(); now < end; now = Clock::now()) {
    nvmlEventData_t event{};
    const auto patience =
        static_cast<unsigned>(std::chrono::ceil<std::chrono::milliseconds>(end - now).count());
    const nvmlReturn_t result = NVML_CALL(nvml, nvmlEventSetWait_v2, events, &event, patience);
    if (result == NVML_SUCCESS && event.eventType == nvmlEventTypeXidCriticalError)
      Tell({{"index", index}, {"xid", event.eventData}, {"gpuInstance", event.gpuInstanceId}});
    if (result != NVML_SUCCESS && result != NVML_ERROR_TIMEOUT) return;
  }
}

void WatchCard(const Library& nvml, const CardName& card, int count) {
  const Result<nvmlDevice_t> device = FindDevice(nvml, card, count);
  if (!device) {
    Tell({{"report", WriteCardReport(CardReport{.index = card.index, .failure = device.error().Text()})}});
    return;
  }
  Result<nvmlEventSet_t> events = RegisterForXids(nvml, *device);
  if (!events) Tell({{"index", card.index}, {"warning", events.error().Text()}});
  while (true) {
    const Time next = Clock::now() + 1s;
    if (!events) events = RegisterForXids(nvml, *device);
    Tell({{"report", WriteCardReport(QueryCard(nvml, *device, card.index))}});
    if (events) TellXidsUntil(next, nvml, *events, card.index);
    std::this_thread::sleep_until(next);
  }
}

void AnswerTask(const Library& nvml, const NvmlOrder& order, int count) {
  std::vector<nvmlDevice_t> devices;
  devices.reserve(order.cards.size());
  for (const CardName& card : order.cards) devices.push_back(FindDevice(nvml, card, count).value_or(nullptr));
  const Result<Json> answer = DoNvmlTask(nvml, devices, order.task);
  Tell({{"answer", answer ? *answer
                          : JsonObject{{"code", std::to_underlying(answer.error().code)},
                                       {"cause", answer.error().cause},
                                       {"remedy", answer.error().remedy}}}});
}

void WatchCards(NvmlOrder order) {
  const Result<Library> nvml = Library::Open(order.options);
  const Result<int> count = nvml.and_then([&](const Library& library) { return StartNvml(library, order); });
  if (!count) {
    Tell({{"error", count.error().cause},
          {"remedy", count.error().remedy},
          {"notFound", count.error().code == Error::Code::kNotFound}});
    return;
  }
  Tell({{"count", *count}});
  if (order.attaches_all && order.cards.empty()) {
    for (int index = 0; index < *count; ++index) order.cards.push_back({.index = index});
  }
  if (order.task.is_null()) {
    for (const CardName& card : order.cards) std::thread(WatchCard, *nvml, card, *count).detach();
  } else {
    AnswerTask(*nvml, order, *count);
  }
  while (true) pause();  // NVML must stay loaded.
}

}  // namespace

void RunNvmlHelper(std::string_view order) {
  CloseInheritedFiles();
  std::thread(WatchCards, ReadNvmlOrder(order)).detach();
  for (pollfd input{.fd = STDIN_FILENO, .events = POLLIN}; poll(&input, 1, -1) <= 0;) {
  }
  _exit(0);
}

}  // namespace gpuslice::agent

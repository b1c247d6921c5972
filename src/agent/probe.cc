#include "agent/probe.h"

#include <thread>

#include "agent/nvml_library.h"

namespace gpuslice::agent {

class Probe::Session {
 public:
  Session(const DiscoveryOptions& options, const std::vector<Card>& cards)
      : nvml_(Library::Open(options)), cards_(cards), devices_(cards.size()) {
    if (!nvml_) return;
    started_ = NVML_CALL(*nvml_, nvmlInit_v2);
    if (started_ == NVML_SUCCESS && NVML_CALL(*nvml_, nvmlEventSetCreate, &events_) != NVML_SUCCESS)
      events_ = nullptr;
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    if (events_ != nullptr) static_cast<void>(NVML_CALL(*nvml_, nvmlEventSetFree, events_));
    if (started_ == NVML_SUCCESS) static_cast<void>(NVML_CALL(*nvml_, nvmlShutdown));
  }

  Sample Check(std::size_t card) {
    if (!nvml_) return {.failure = "NVML cannot be loaded"};
    nvmlReturn_t result = started_ == NVML_SUCCESS ? Attach(card) : started_;
    nvmlMemory_v2_t memory{};
    if (result == NVML_SUCCESS) result = ReadMemory(*nvml_, devices_[card], memory);
    if (result == NVML_SUCCESS) return {.used = Bytes(static_cast<std::int64_t>(memory.used))};
    if (result == NVML_ERROR_NOT_SUPPORTED) return {};
    return {.failure = std::format("{} ({})", kSilent, nvml_->Explain(result))};
  }

  std::optional<Xid> Wait(Duration patience) {
    nvmlEventData_t event{};
    const nvmlReturn_t result = events_ == nullptr ? NVML_ERROR_NOT_SUPPORTED
                                                   : NVML_CALL(*nvml_, nvmlEventSetWait_v2, events_, &event,
                                                               static_cast<unsigned>(patience.count()));
    // A wait that fails does not say for which card. The checks find that out.
    if (result != NVML_SUCCESS && result != NVML_ERROR_TIMEOUT) std::this_thread::sleep_for(patience);
    const auto device = std::ranges::find(devices_, event.device);
    if (result != NVML_SUCCESS || event.device == nullptr || device == devices_.end() ||
        event.eventType != nvmlEventTypeXidCriticalError)
      return std::nullopt;
    return Xid{.card = static_cast<std::size_t>(device - devices_.begin()), .number = event.eventData};
  }

 private:
  nvmlReturn_t Attach(std::size_t card) {
    if (devices_[card] != nullptr) return NVML_SUCCESS;
    nvmlDevice_t device = nullptr;
    const nvmlReturn_t result =
        NVML_CALL(*nvml_, nvmlDeviceGetHandleByUUID, cards_[card].id.c_str(), &device);
    if (result != NVML_SUCCESS) return result;
    devices_[card] = device;
    // A card that has no events is still checked.
    if (events_ != nullptr) {
      static_cast<void>(NVML_CALL(*nvml_, nvmlDeviceRegisterEvents, device,
                                  static_cast<unsigned long long>(nvmlEventTypeXidCriticalError), events_));
    }
    return NVML_SUCCESS;
  }

  const Result<Library> nvml_;
  const std::vector<Card>& cards_;
  std::vector<nvmlDevice_t> devices_;
  nvmlReturn_t started_ = NVML_ERROR_UNINITIALIZED;
  nvmlEventSet_t events_ = nullptr;
};

Probe::Probe(DiscoveryOptions options, std::vector<Card> cards)
    : options_(std::move(options)),
      cards_(std::move(cards)),
      session_(std::make_unique<Session>(options_, cards_)) {}

Probe::~Probe() = default;

std::vector<Probe::Sample> Probe::Check() {
  // The handle of a card that was reset may stay dead until NVML starts afresh. Errors that come in that
  // moment are missed, so it is not done often.
  if (reopen_at_ && Clock::now() >= *reopen_at_) {
    session_.reset();
    session_ = std::make_unique<Session>(options_, cards_);
    reopen_at_.reset();
  }
  std::vector<Sample> samples;
  samples.reserve(cards_.size());
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    if (!samples.emplace_back(session_->Check(card)).failure.empty() && !reopen_at_)
      reopen_at_ = Clock::now() + std::chrono::seconds(60);
  }
  return samples;
}

std::optional<Probe::Xid> Probe::Wait(Duration patience) { return session_->Wait(patience); }

}  // namespace gpuslice::agent

#pragma once

#include "api/fields/fields.h"

// The three annotations by which a running pod is resized. docs/reference/records.md has their formats.
namespace gpuslice {

inline constexpr const char* kResizeAnnotation = "gpuslice.io/resize";                 // The user writes it,
inline constexpr const char* kResizeBookingAnnotation = "gpuslice.io/resize-booking";  // the scheduler this,
inline constexpr const char* kResizeStatusAnnotation = "gpuslice.io/resize-status";    // and the agent this.

// What it leaves out is as in the pod's spec.
struct WishedShare {
  std::optional<Bytes> memory;
  std::optional<std::int64_t> compute;

  friend bool operator==(const WishedShare&, const WishedShare&) = default;
};
using ResizeWish = std::map<std::string, WishedShare>;  // By container name.

// Reads "memory=12Gi, compute=50", or "main.memory=12Gi" for one of several containers.
Result<ResizeWish> ReadResizeWish(std::string_view text, const Request& request);
std::string WriteResizeWish(const ResizeWish& wish, const Request& request);

// The parts of that. An empty `name` stands for the one container that could be meant.
Result<std::string> ContainerToResize(const std::string& name, const Request& request);
Result<Bytes> ReadMemoryShare(std::string_view text);
Result<std::int64_t> ReadComputeShare(std::string_view text);

// The scheduler's answer to the agent's ask.
struct ResizeBooking {
  std::int64_t ask_id = 0;
  Advice refusal;  // With no cause if it is booked.

  [[nodiscard]] bool IsBooked() const { return refusal.cause.empty(); }
  friend bool operator==(const ResizeBooking&, const ResizeBooking&) = default;
};

ResizeBooking ReadResizeBooking(const Json& pod);
std::string WriteResizeBooking(const ResizeBooking& booking);

// Only for people and their scripts. No decision rests on it.
struct ResizeStatus {
  enum class State : std::uint8_t { kBooking, kShrinking, kDone, kRefused };

  std::string request;  // The user's annotation that it is about.
  State state = State::kDone;
  std::string message;

  friend bool operator==(const ResizeStatus&, const ResizeStatus&) = default;
};

std::optional<ResizeStatus> ReadResizeStatus(const Json& pod);
std::string WriteResizeStatus(const ResizeStatus& status);

// The user's annotation as a status names it. One that is too long to be read is cut.
std::string ResizeRequestOf(const Json& pod);

}  // namespace gpuslice

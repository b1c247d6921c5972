#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <utility>

namespace gpuslice {

// Logic reads only the code. The cause and the remedy are for a person, and may be reworded at any time.
struct Error {
  enum class Code : std::uint8_t {
    kFailed,       // The system or another program did not do what it was asked.
    kInvalid,      // The input or a setting is wrong.
    kTooLarge,     // The input is past a stated limit.
    kNotFound,     // The object that was named does not exist.
    kForbidden,    // A right is missing.
    kUnavailable,  // It may work later.
    kDoesNotFit,   // No card takes the pod.
  };

  Code code = Code::kFailed;
  std::string cause;
  std::string remedy;  // Empty where none is known.

  // One sentence: the cause, a semicolon and the remedy.
  [[nodiscard]] std::string Text() const { return remedy.empty() ? cause : cause + "; " + remedy; }

  // The same error as a caller reports it, with `context` before its cause. `fallback` is the caller's remedy
  // for an error that has none.
  [[nodiscard]] Error Within(std::string_view context, std::string fallback = "") const {
    return {.code = code,
            .cause = std::string(context) + cause,
            .remedy = remedy.empty() ? std::move(fallback) : std::string(remedy)};
  }

  friend bool operator==(const Error&, const Error&) = default;
};

template <class T = void>
using Result = std::expected<T, Error>;

// The error's sentence, or "" where there is none.
template <class T>
std::string ErrorText(const Result<T>& result) {
  return result ? "" : result.error().Text();
}

inline std::unexpected<Error> FailedError(std::string cause, std::string remedy = "") {
  return std::unexpected(
      Error{.code = Error::Code::kFailed, .cause = std::move(cause), .remedy = std::move(remedy)});
}

inline std::unexpected<Error> InvalidError(std::string cause, std::string remedy = "") {
  return std::unexpected(
      Error{.code = Error::Code::kInvalid, .cause = std::move(cause), .remedy = std::move(remedy)});
}

inline std::unexpected<Error> TooLargeError(std::string cause, std::string remedy = "") {
  return std::unexpected(
      Error{.code = Error::Code::kTooLarge, .cause = std::move(cause), .remedy = std::move(remedy)});
}

inline std::unexpected<Error> NotFoundError(std::string cause, std::string remedy = "") {
  return std::unexpected(
      Error{.code = Error::Code::kNotFound, .cause = std::move(cause), .remedy = std::move(remedy)});
}

inline std::unexpected<Error> ForbiddenError(std::string cause, std::string remedy = "") {
  return std::unexpected(
      Error{.code = Error::Code::kForbidden, .cause = std::move(cause), .remedy = std::move(remedy)});
}

inline std::unexpected<Error> UnavailableError(std::string cause, std::string remedy = "") {
  return std::unexpected(
      Error{.code = Error::Code::kUnavailable, .cause = std::move(cause), .remedy = std::move(remedy)});
}

inline std::unexpected<Error> DoesNotFitError(std::string cause, std::string remedy = "") {
  return std::unexpected(
      Error{.code = Error::Code::kDoesNotFit, .cause = std::move(cause), .remedy = std::move(remedy)});
}

}  // namespace gpuslice

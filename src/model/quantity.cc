#include "model/quantity.h"

#include <charconv>
#include <limits>
#include <string>

namespace gpuslice {
namespace {

constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
constexpr std::string_view kDigits = "0123456789";

struct Scale {
  int tens = 0;
  int kibis = 0;
};

std::optional<Scale> ParseSuffix(std::string_view suffix) {
  if (suffix.empty()) return Scale{};
  if (suffix.size() == 1) {
    const std::size_t at = std::string_view("num kMGTPE").find(suffix[0]);
    if (at == std::string_view::npos || suffix[0] == ' ') return std::nullopt;
    return Scale{.tens = 3 * (static_cast<int>(at) - 3)};
  }
  if (suffix.size() == 2 && suffix[1] == 'i') {
    const std::size_t at = std::string_view("KMGTPE").find(suffix[0]);
    if (at == std::string_view::npos) return std::nullopt;
    return Scale{.kibis = static_cast<int>(at) + 1};
  }
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  suffix.remove_prefix(suffix[1] == '+' ? 2 : 1);
  int tens = 0;
  const auto [end, error] = std::from_chars(suffix.data(), suffix.data() + suffix.size(), tens);
  if (error != std::errc() || end != suffix.data() + suffix.size()) return std::nullopt;
  return Scale{.tens = std::clamp(tens, -200, 200)};
}

// Long multiplication keeps "0.1Ei" exact, which neither a double nor an int64 would.
std::string Times1024(std::string digits) {
  int carry = 0;
  for (std::size_t i = digits.size(); i-- > 0;) {
    carry += (digits[i] - '0') * 1024;
    digits[i] = static_cast<char>('0' + (carry % 10));
    carry /= 10;
  }
  return std::to_string(carry) + digits;
}

// `digits` times ten to the power of `tens`, rounded up.
std::int64_t RoundUp(std::string digits, int tens) {
  bool has_fraction = false;
  for (; tens < 0 && !digits.empty(); ++tens) {
    has_fraction |= digits.back() != '0';
    digits.pop_back();
  }
  digits = "0" + digits + std::string(static_cast<std::size_t>(std::max(tens, 0)), '0');
  std::int64_t whole = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), whole).ec != std::errc()) return kLargest;
  return has_fraction && whole < kLargest ? whole + 1 : whole;
}

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<std::int64_t> ParseScaled(std::string_view text, int tens) {
  if (text.size() > 64) return std::nullopt;
  if (text.starts_with('+')) text.remove_prefix(1);
  std::string digits(TakeDigits(text));
  int decimals = 0;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    const std::string_view fraction = TakeDigits(text);
    digits += fraction;
    decimals = static_cast<int>(fraction.size());
  }
  const std::optional<Scale> scale = ParseSuffix(text);
  if (digits.empty() || !scale) return std::nullopt;
  for (int i = 0; i < scale->kibis; ++i) digits = Times1024(digits);
  return RoundUp(digits, tens + scale->tens - decimals);
}

}  // namespace

std::optional<std::int64_t> ParseQuantity(std::string_view text) { return ParseScaled(text, 0); }

std::optional<std::int64_t> ParseThousandths(std::string_view text) { return ParseScaled(text, 3); }

std::optional<Bytes> ParseSize(std::string_view text) {
  if (text == "0") return Bytes();
  const std::size_t number_end = text.find_first_not_of("0123456789.");
  const std::size_t suffix_start = text.find_first_not_of(' ', number_end);
  if (suffix_start == std::string_view::npos) return std::nullopt;
  std::string suffix(text.substr(suffix_start));
  if (const auto unit = ParseMemoryUnit(suffix)) suffix = ToString(*unit).substr(0, 2);
  // "512m" is half a byte to Kubernetes, and never what was meant.
  if (!std::string_view("kKMGTP").contains(suffix[0])) return std::nullopt;
  const auto count = ParseQuantity(std::string(text.substr(0, number_end)) + suffix);
  return count ? std::optional(Bytes(*count)) : std::nullopt;
}

}  // namespace gpuslice

#include "base/duration.h"

#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include "base/text.h"

namespace gpuslice {
namespace {

constexpr absl::Duration kLongestDuration = absl::Hours(24 * 3650);

std::optional<absl::Duration> ReadDuration(std::string_view text) {
  if (text.size() > 64 || text.contains('-')) return std::nullopt;
  const std::string typed = Lowercase(Trim(text));
  // Where several words match, the longest wins.
  std::string go_style = absl::StrReplaceAll(typed, {{"days", "d"},
                                                     {"day", "d"},
                                                     {"hours", "h"},
                                                     {"hour", "h"},
                                                     {"hrs", "h"},
                                                     {"hr", "h"},
                                                     {"minutes", "m"},
                                                     {"minute", "m"},
                                                     {"mins", "m"},
                                                     {"min", "m"},
                                                     {"seconds", "s"},
                                                     {"second", "s"},
                                                     {"secs", "s"},
                                                     {"sec", "s"}});
  go_style =
      absl::StrReplaceAll(absl::StrReplaceAll(go_style, {{" d", "d"}, {" h", "h"}, {" m", "m"}, {" s", "s"}}),
                          {{"d ", "d"}, {"h ", "h"}, {"m ", "m"}});
  // Go's durations have no days.
  absl::Duration days;
  absl::Duration rest;
  const std::size_t day_mark = go_style.find('d');
  const std::string after_days = go_style.substr(day_mark + 1);
  if (day_mark != std::string::npos && (go_style.find_first_not_of("+.0123456789") != day_mark ||
                                        !absl::ParseDuration(go_style.substr(0, day_mark) + "h", &days)))
    return std::nullopt;
  if ((day_mark == std::string::npos || !after_days.empty()) && !absl::ParseDuration(after_days, &rest))
    return std::nullopt;
  return (24 * days) + rest;
}

}  // namespace

std::optional<Duration> ParseTimeout(std::string_view text) {
  return ReadDuration(text).transform([](absl::Duration all) {
    return absl::ToChronoMilliseconds(absl::Ceil(std::min(all, kLongestDuration), absl::Milliseconds(1)));
  });
}

std::optional<std::int64_t> ParseTypedDuration(std::string_view text) {
  const std::optional<absl::Duration> all = ReadDuration(text);
  if (all == absl::ZeroDuration()) return 0;
  if (!all || *all < absl::Seconds(1) || *all > kLongestDuration) return std::nullopt;
  return absl::ToInt64Seconds(*all);
}

std::string Rfc3339(std::int64_t unix_seconds) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(unix_seconds), absl::UTCTimeZone());
}

}  // namespace gpuslice

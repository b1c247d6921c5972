#include "base/duration.h"

#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include "base/text.h"

namespace gpuslice {

std::optional<std::int64_t> ParseTypedDuration(std::string_view text) {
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
  if (day_mark != std::string::npos && !absl::ParseDuration(go_style.substr(0, day_mark) + "h", &days))
    return std::nullopt;
  if ((day_mark == std::string::npos || !after_days.empty()) && !absl::ParseDuration(after_days, &rest))
    return std::nullopt;
  const absl::Duration all = (24 * days) + rest;
  if (all == absl::ZeroDuration()) return 0;
  if (all < absl::Seconds(1) || all > absl::Hours(24 * 3650)) return std::nullopt;
  return absl::ToInt64Seconds(all);
}

}  // namespace gpuslice

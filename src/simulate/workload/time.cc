#include "simulate/workload/time.h"

#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include "base/text.h"

namespace gpuslice::simulate {
namespace {

std::optional<double> ParseDateAs(std::string_view text, std::initializer_list<const char*> dates) {
  constexpr absl::Time kEarliest = absl::FromUnixSeconds(0);  // So that 26 is not taken for the year 26.
  const std::string upper = absl::AsciiStrToUpper(text);
  for (const char* date : dates) {
    for (const char* clock :
         {"T%H:%M:%E*S", " %H:%M:%E*S", "T%H:%M", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ""}) {
      for (const char* zone : {"%Ez", "", " %Ez", " UTC", " %Ez UTC"}) {
        absl::Time time;
        if (absl::ParseTime(fmt::format("{}{}{}", date, clock, zone), upper, &time, nullptr) &&
            time >= kEarliest && time != absl::InfiniteFuture())
          return absl::ToDoubleSeconds(time - kEarliest);
      }
    }
  }
  return std::nullopt;
}

std::optional<double> ParseInOrder(std::string_view text, DateOrder order) {
  return order == DateOrder::kDayFirst ? ParseDateAs(text, {"%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"})
                                       : ParseDateAs(text, {"%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"});
}

bool StartsWithYear(std::string_view text) { return text.find_first_not_of("0123456789") == 4; }

}  // namespace

bool LooksLikeDate(std::string_view text) {
  const bool has_dotted_year =
      text.size() > 5 && text[text.size() - 5] == '.' && std::ranges::count(text, '.') == 2;
  return text.contains(':') || text.contains('/') || std::ranges::count(text, '-') >= 2 || has_dotted_year ||
         std::ranges::count_if(text, absl::ascii_isalpha) >= 3;
}

std::optional<DateOrder> SureOrderIn(std::string_view text) {
  if (!LooksLikeDate(text) || StartsWithYear(text)) return std::nullopt;
  const bool has_day_first = ParseInOrder(text, DateOrder::kDayFirst).has_value();
  if (has_day_first == ParseInOrder(text, DateOrder::kMonthFirst).has_value()) return std::nullopt;
  return has_day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
}

Result<double> ReadDate(std::string_view text, std::optional<DateOrder> order) {
  const std::string has = fmt::format(R"(has "{}")", Shorten(text, 40));
  constexpr const char* kRemedy = "write it as in 2026-01-31T09:00:00Z, or as a number of seconds";
  std::optional<double> time =
      StartsWithYear(text) ? ParseDateAs(text, {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"})
                           : ParseDateAs(text, {"%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"});
  if (time) return *time;
  time = ParseInOrder(text, order.value_or(DateOrder::kDayFirst));
  if (!order && time != ParseInOrder(text, DateOrder::kMonthFirst))
    return InvalidError(has + ", and no other date shows whether the day or the month comes first", kRemedy);
  if (time) return *time;
  return InvalidError(has + ", which is no time", kRemedy);
}

}  // namespace gpuslice::simulate

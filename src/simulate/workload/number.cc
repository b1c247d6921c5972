#include "simulate/workload/number.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace gpuslice::simulate {
namespace {

// Whether it is digits in groups of three, with `mark` between them.
bool IsGrouped(std::string_view text, char mark) {
  if (text.size() < 5 || text.size() % 4 == 0 || text.front() == '0') return false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_marks_place = (text.size() - i) % 4 == 0;
    if (is_marks_place ? text[i] != mark : !absl::ascii_isdigit(static_cast<unsigned char>(text[i])))
      return false;
  }
  return true;
}

}  // namespace

std::optional<char> SureThousandsMarkIn(std::string_view whole_number) {
  for (const char mark : {',', '.'}) {
    if (IsGrouped(whole_number, mark) && (whole_number.size() > 8 || !whole_number.ends_with("000")))
      return mark;
  }
  return std::nullopt;
}

Result<double> ReadNumber(std::string_view text, const std::set<char>& thousands_marks) {
  if (text.empty()) return InvalidError("is empty", "write a number");
  std::string plain = absl::StrReplaceAll(text, {{"\u2019", "'"}});
  for (const char mark : {' ', '\'', ',', '.'}) {
    const char other = mark == ',' ? '.' : ',';
    const std::size_t decimals =
        plain.find_first_of(mark == ' ' || mark == '\'' ? std::string(",.") : std::string{other});
    if (!IsGrouped(std::string_view(plain).substr(0, decimals), mark)) continue;
    const bool could_be_decimal =
        (mark == ',' || mark == '.') && decimals == std::string::npos && plain.size() < 8;
    if (!could_be_decimal || thousands_marks.contains(mark)) {
      std::erase(plain, mark);
    } else if (plain.ends_with("000")) {
      return InvalidError(
          fmt::format(R"(has "{0}", which could be {1} or {1}000)", text, plain.substr(0, plain.size() - 4)),
          "write one of those");
    }
    break;
  }
  std::ranges::replace(plain, ',', '.');
  double number = 0;
  if (absl::SimpleAtod(plain, &number) && std::isfinite(number)) return number;
  return InvalidError(fmt::format("has \"{}\"", Shorten(text, 40)), "write a plain number");
}

}  // namespace gpuslice::simulate

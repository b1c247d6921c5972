#pragma once

#include <optional>
#include <string_view>

#include "base/result.h"

// Dates and times as programs and spreadsheets write them.
namespace gpuslice::simulate {

// Of a date such as 2/1/2026.
enum class DateOrder : std::uint8_t { kDayFirst, kMonthFirst };

// Else it may be a number.
bool LooksLikeDate(std::string_view text);

// Where the date can be read in only one way.
std::optional<DateOrder> SureOrderIn(std::string_view text);

// In seconds of Unix time. A time with no zone is in UTC. The error continues the sentence "column NAME ...".
Result<double> ReadDate(std::string_view text, std::optional<DateOrder> order);

}  // namespace gpuslice::simulate

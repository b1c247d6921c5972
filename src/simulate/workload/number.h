#pragma once

#include <optional>
#include <set>
#include <string_view>

#include "base/result.h"

// Numbers as spreadsheets show them, in any locale.
namespace gpuslice::simulate {

// The point or comma that groups the digits of a whole number, unless it could as well start decimals that
// are all 0, as in 12.000.
std::optional<char> SureThousandsMarkIn(std::string_view whole_number);

// A point or comma that could group thousands does so if it is among `thousands_marks`. The error continues
// the sentence "column NAME ...".
Result<double> ReadNumber(std::string_view text, const std::set<char>& thousands_marks);

}  // namespace gpuslice::simulate

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "model/bytes.h"

namespace gpuslice {

// Reads a Kubernetes quantity such as "4", "1.5Gi", "3k" or "1e3". Like Kubernetes, it rounds a fraction up
// and stops at the largest int64. Negative quantities, and those of over 64 characters, are not read.
std::optional<std::int64_t> ParseQuantity(std::string_view text);

// The same in thousandths, as CPU is counted.
std::optional<std::int64_t> ParseThousandths(std::string_view text);

// Reads a size that an operator typed: "0", or a quantity with a suffix, where "16GiB" and "16 gi" also mean
// 16Gi. Any other bare number is ambiguous, and is not read.
std::optional<Bytes> ParseSize(std::string_view text);

}  // namespace gpuslice

#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <string>

#include "limiter/format/limits.h"

// For the agent alone. Unlike the rest of this folder it needs libstdc++, so it is only a header.
namespace gpuslice::share {

struct NamedShare {
  std::string card;  // Its UUID.
  std::uint64_t bytes = 0;
};

// The text of a limits file, with the settings of `limits` and the cards of `shares`.
inline std::string WriteLimits(const Limits& limits, std::span<const NamedShare> shares) {
  std::string text = fmt::format("version 1\nmode {}\ntotal {}\n", limits.enforces ? "enforce" : "observe",
                                 limits.reports_share ? "share" : "card");
  if (limits.context_bytes) text += fmt::format("context {}\n", *limits.context_bytes);
  if (!limits.charges_managed) text += "managed ignore\n";
  for (const NamedShare& share : shares) {
    // A simulated card's UUID can start with anything.
    text += fmt::format("{}{} {}\n", IsUuid(share.card) ? "" : "GPU-", share.card,
                        std::max<std::uint64_t>(share.bytes, 1));
  }
  return text;
}

}  // namespace gpuslice::share

#include "api/idle_timeout.h"

#include "base/duration.h"
#include "base/text.h"

namespace gpuslice {

std::optional<std::int64_t> ParseIdleTimeout(std::string_view text) {
  const bool is_none = EqualsIgnoreCase(Trim(text), "never") || EqualsIgnoreCase(Trim(text), "off");
  return is_none ? 0 : ParseTypedDuration(text);
}

}  // namespace gpuslice

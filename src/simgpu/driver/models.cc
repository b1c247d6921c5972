#include "simgpu/driver/models.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace gpuslice::simgpu {
namespace {

// Only the H200's context was measured. The others are estimates from the number of threads.
// NOLINTBEGIN(modernize-use-designated-initializers): a table.
constexpr auto kModels = std::to_array<Model>({
    {"H200", 132, 2048, 128, 9, 0, 520},
    {"H100", 132, 2048, 128, 9, 0, 520},
    {"B200", 148, 2048, 128, 10, 0, 600},
    {"A100", 108, 2048, 64, 8, 0, 420},
    {"V100", 80, 2048, 64, 7, 0, 310},
    {"A10", 72, 1536, 128, 8, 6, 224},
    {"L4", 58, 1536, 128, 8, 9, 182},
    {"T4", 40, 1024, 64, 7, 5, 90},
});
// NOLINTEND(modernize-use-designated-initializers)

}  // namespace

const Model& ModelNamed(std::string_view name) {
  const auto* found = std::ranges::find_if(kModels, [&](const Model& model) {
    const std::size_t start = name.find(model.name);
    if (start == std::string_view::npos) return false;
    const std::size_t end = start + model.name.size();
    return end == name.size() || std::isdigit(static_cast<unsigned char>(name[end])) == 0;
  });
  return found != kModels.end() ? *found : kModels.front();
}

}  // namespace gpuslice::simgpu

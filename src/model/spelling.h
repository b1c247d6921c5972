#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace gpuslice {

// Whose resource names a container uses to ask for a GPU.
enum class Spelling : std::uint8_t { kGpuslice, kGpushare, kVolcano, kVolcanoVgpu, kHami };

using Spellings = std::set<Spelling>;

inline Spellings DefaultSpellings() { return {Spelling::kGpuslice, Spelling::kGpushare}; }

// As flags and records name it: gpuslice, aliyun, volcano, volcano-vgpu or hami.
std::string ToString(Spelling spelling);

std::optional<Spelling> ParseSpelling(std::string_view name);

}  // namespace gpuslice

#include "api/resource_names.h"

#include <fmt/format.h>

#include <array>
#include <numeric>

#include "api/compat/gpushare.h"
#include "api/compat/hami.h"
#include "api/compat/volcano.h"
#include "api/compat/volcano_vgpu.h"
#include "api/mig.h"
#include "api/native.h"
#include "base/text.h"

namespace gpuslice {
namespace {

using ResourceKind = GpuResource::Kind;

constexpr auto kGpuResources = std::to_array<GpuResource>({
    {.name = native::kGpus, .spelling = Spelling::kGpuslice, .kind = ResourceKind::kCount},
    {.name = native::kMemory, .spelling = Spelling::kGpuslice, .kind = ResourceKind::kMemory},
    {.name = native::kCompute, .spelling = Spelling::kGpuslice, .kind = ResourceKind::kCompute},
    {.name = gpushare::kMemory, .spelling = Spelling::kGpushare, .kind = ResourceKind::kMemory},
    {.name = gpushare::kCount, .spelling = Spelling::kGpushare, .kind = ResourceKind::kOther},
    {.name = volcano::kNumber, .spelling = Spelling::kVolcano, .kind = ResourceKind::kCount},
    {.name = volcano::kMemory, .spelling = Spelling::kVolcano, .kind = ResourceKind::kMemory},
    {.name = volcano_vgpu::kNumber, .spelling = Spelling::kVolcanoVgpu, .kind = ResourceKind::kCount},
    {.name = volcano_vgpu::kMemory, .spelling = Spelling::kVolcanoVgpu, .kind = ResourceKind::kMemory},
    {.name = volcano_vgpu::kPercentage,
     .spelling = Spelling::kVolcanoVgpu,
     .kind = ResourceKind::kPercentage},
    {.name = volcano_vgpu::kCores, .spelling = Spelling::kVolcanoVgpu, .kind = ResourceKind::kCompute},
    {.name = hami::kCards, .spelling = Spelling::kHami, .kind = ResourceKind::kCount},
    {.name = hami::kMemory, .spelling = Spelling::kHami, .kind = ResourceKind::kMemory},
    {.name = hami::kPercentage, .spelling = Spelling::kHami, .kind = ResourceKind::kPercentage},
    {.name = hami::kCores, .spelling = Spelling::kHami, .kind = ResourceKind::kCompute},
    {.name = hami::kPriority, .spelling = Spelling::kHami, .kind = ResourceKind::kOther},
});

// The first that a name contains says what it is about.
constexpr auto kTellingWords = std::to_array<std::pair<std::string_view, ResourceKind>>({
    {"core", ResourceKind::kCompute},
    {"comp", ResourceKind::kCompute},
    {"util", ResourceKind::kCompute},
    {"perc", ResourceKind::kPercentage},
    {"frac", ResourceKind::kPercentage},
    {"mem", ResourceKind::kMemory},
    {"ram", ResourceKind::kMemory},
    {"gpu", ResourceKind::kCount},
    {"card", ResourceKind::kCount},
    {"count", ResourceKind::kCount},
    {"num", ResourceKind::kCount},
});

constexpr std::string_view kOurDomain = "gpuslice.io";
constexpr std::size_t kLongestNameShown = 80;

std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::ranges::iota(row, std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replacing = diagonal + (letter == b[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replacing, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view WithoutDomain(std::string_view name) { return name.substr(name.find('/') + 1); }

// The resource of this domain that is about the same as `typed`, or else is nearly spelt so. "" if none is.
std::string_view ResourceMeantBy(std::string_view typed, std::string_view domain) {
  const std::string word = Lowercase(Shorten(WithoutDomain(typed), kLongestNameShown));
  const auto* telling =
      std::ranges::find_if(kTellingWords, [&](const auto& entry) { return word.contains(entry.first); });
  std::vector<std::tuple<bool, std::size_t, std::string_view>> candidates;
  for (const GpuResource& resource : kGpuResources) {
    if (DomainOf(resource.name) != domain) continue;
    const bool is_alike = telling != kTellingWords.end() && telling->second == resource.kind;
    const std::string_view own = WithoutDomain(resource.name);
    if (is_alike || IsNearMiss(word, own))
      candidates.emplace_back(!IsNearMiss(word, own), EditDistance(word, own), resource.name);
  }
  return candidates.empty() ? "" : std::get<2>(std::ranges::min(candidates));
}

// The names in its limits and requests that are no GPU resource.
std::set<std::string_view> OtherResourcesOf(const Json& container) {
  std::set<std::string_view> names;
  for (const char* list : {"limits", "requests"}) {
    for (const auto& entry : MembersOf(At(container, "resources", list))) {
      if (entry.key().contains('/') && !IsGpuResource(entry.key())) names.insert(entry.key());
    }
  }
  return names;
}

Flaw FlawOfMisspelling(const Json& container) {
  for (const std::string_view name : OtherResourcesOf(container)) {
    if (!ResemblesOurDomain(name)) continue;
    const std::string_view meant = ResourceMeantBy(name, kOurDomain);
    if (meant.empty() && !EqualsIgnoreCase(DomainOf(name), kOurDomain))
      continue;  // It may be somebody's own.
    return Flaw(fmt::format("asks for {}, which does not exist", Printable(Shorten(name, kLongestNameShown))),
                meant.empty()
                    ? fmt::format("write {}, {} or {}", native::kMemory, native::kGpus, native::kCompute)
                    : fmt::format("write {}", meant));
  }
  return {};
}

}  // namespace

std::span<const GpuResource> GpuResources() { return kGpuResources; }

bool IsGpuResource(std::string_view name) {
  return std::ranges::contains(kGpuResources, name, &GpuResource::name);
}

std::vector<GpuLimit> GpuLimitsOf(const Json& container) {
  std::vector<GpuLimit> limits;
  for (const GpuResource& resource : kGpuResources) {
    if (const auto amount = LimitOf(container, resource.name)) limits.push_back({resource, *amount});
  }
  return limits;
}

std::string_view DomainOf(std::string_view name) {
  return name.contains('/') ? name.substr(0, name.find('/')) : "";
}

bool ResemblesOurDomain(std::string_view name) {
  const std::string domain = Lowercase(DomainOf(name));
  // Another ending, as in gpuslice.com. A longer name, such as gpuslice.example.com, is somebody's own.
  const bool has_our_name =
      std::ranges::count(domain, '.') <= 1 && domain.substr(0, domain.find('.')) == "gpuslice";
  return has_our_name || IsNearMiss(domain, kOurDomain);
}

bool IsNearMiss(std::string_view typed, std::string_view name) {
  constexpr std::size_t kMostEdits = 2;
  if (typed.size() > name.size() + kMostEdits || name.size() > typed.size() + kMostEdits) return false;
  return typed == name || EditDistance(Lowercase(typed), name) <= kMostEdits;
}

Flaw FlawOfResourceNames(const Json& pod) {
  for (const Json* container : ContainersOf(pod)) {
    if (const Flaw flaw = FlawOfMisspelling(*container); !flaw.empty())
      return AboutContainer(TextAt(*container, "name"), flaw);
  }
  return {};
}

std::string_view GpuResourceMeantBy(std::string_view name) {
  if (IsGpuResource(name)) return "";
  if (ResemblesOurDomain(name)) return ResourceMeantBy(name, kOurDomain);
  const auto* sibling = std::ranges::find_if(kGpuResources, [&](const GpuResource& resource) {
    return IsNearMiss(DomainOf(name), DomainOf(resource.name));
  });
  return sibling != kGpuResources.end() ? ResourceMeantBy(name, DomainOf(sibling->name)) : "";
}

std::vector<std::string> UnknownResourcesOf(const Json& container) {
  std::vector<std::string> sentences;
  for (const std::string_view name : OtherResourcesOf(container)) {
    if (name.starts_with(kNvidiaMigPrefix) || name.starts_with("nvidia.com/gpu.")) continue;
    const auto* sibling = std::ranges::find_if(kGpuResources, [&](const GpuResource& resource) {
      return resource.spelling != Spelling::kGpuslice && IsNearMiss(DomainOf(name), DomainOf(resource.name));
    });
    if (sibling == kGpuResources.end()) continue;
    const std::string_view meant = ResourceMeantBy(name, DomainOf(sibling->name));
    if (meant.empty() && !name.contains("gpu")) continue;
    sentences.push_back(fmt::format(
        "asks for {}, which gpuslice does not know, so the pod waits unless another plugin offers it; {}",
        Printable(Shorten(name, kLongestNameShown)),
        meant.empty() ? "remove it" : fmt::format("the nearest name is {}", meant)));
  }
  return sentences;
}

}  // namespace gpuslice

#include "api/manifests/flaws.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <limits>

#include "api/fields/fields.h"
#include "api/manifests/mentions.h"
#include "api/native.h"
#include "api/resource_names.h"
#include "base/text.h"
#include "model/quantity.h"

namespace gpuslice::manifests {
namespace {

Error Flaw(std::string cause, std::string remedy) {
  return InvalidError(std::move(cause), std::move(remedy)).error();
}

std::optional<Error> InContainer(const Json& container, const std::optional<Error>& flaw) {
  if (!flaw) return std::nullopt;
  return flaw->Within(AboutContainer(TextAt(container, "name"), ""));
}

std::optional<Error> NearMissIn(const Json& value, std::initializer_list<std::string_view> names) {
  for (const auto& member : MembersOf(value)) {
    const std::string_view key = member.key();
    if (std::ranges::contains(names, key)) continue;
    for (const std::string_view name : names) {
      if (IsNearMiss(key, Lowercase(name))) {
        return Flaw(fmt::format("has {}, which Kubernetes does not know", key),
                    fmt::format("write {}", name));
      }
    }
  }
  return std::nullopt;
}

std::string AmountText(const Json& amount) {
  return amount.is_string() ? std::string(Trim(TextOf(amount))) : ToPrintableText(amount);
}

// What was most likely meant by something like "6GB" or "6 Gi".
std::string QuantityMeantBy(std::string_view resource, const std::string& text) {
  if (resource == "cpu") return "one such as 2 or 500m";
  if (resource != "memory" && resource != native::kMemory) return "a whole number with no unit";
  const std::string joined = absl::StrReplaceAll(Lowercase(text), {{" ", ""}});
  const std::size_t unit = joined.find_first_not_of(".0123456789");
  if (unit == 0 || unit == std::string::npos || !std::string_view("kmgt").contains(joined[unit]))
    return "one such as 4Gi";
  return fmt::format("{}{}i", Shorten(joined.substr(0, unit), 20),
                     static_cast<char>(joined[unit] - 'a' + 'A'));
}

std::optional<Error> FlawOfQuantities(const Json& resources, bool of_extended) {
  for (const char* list : {"limits", "requests"}) {
    for (const auto& entry : MembersOf(At(resources, list))) {
      const std::string_view name = entry.key();
      const std::string text = AmountText(entry.value());
      if (name.contains('/') != of_extended || entry.value().is_null() || ParseQuantity(text)) continue;
      return Flaw(
          fmt::format("asks for {}: {}, which is not a quantity", Shorten(name, 80), Shorten(text, 40)),
          "write " + QuantityMeantBy(name, text));
    }
  }
  return std::nullopt;
}

std::optional<Error> FlawOfExtendedAmounts(const Json& resources) {
  if (auto flaw = FlawOfQuantities(resources, /*of_extended=*/true)) return flaw;
  const Json& limits = At(resources, "limits");
  for (const auto& entry : MembersOf(At(resources, "requests"))) {
    if (!LooksLikeGpuResource(entry.key())) continue;
    const std::string asks =
        fmt::format("has {}: {} in its requests", Shorten(entry.key(), 80), AmountText(entry.value()));
    const Json& limit = At(limits, entry.key());
    if (limit.is_null())
      return Flaw(asks + " but not in its limits", "give a GPU amount in resources.limits");
    if (QuantityAt(limits, entry.key()) != QuantityAt(At(resources, "requests"), entry.key())) {
      return Flaw(fmt::format("{} but {} in its limits", asks, AmountText(limit)),
                  "make the two equal, or give a GPU amount only in resources.limits");
    }
  }
  for (const auto& entry : MembersOf(limits)) {
    const std::string text = AmountText(entry.value());
    const std::int64_t thousandths = ParseThousandths(text).value_or(0);
    const bool is_whole = thousandths % 1000 == 0 || thousandths == std::numeric_limits<std::int64_t>::max();
    if (is_whole || !LooksLikeGpuResource(entry.key())) continue;
    return Flaw(fmt::format("asks for {}: {}, which is not a whole number", Shorten(entry.key(), 80), text),
                entry.key() == native::kMemory
                    ? "write a whole number of Mi or Gi"
                    : fmt::format("write one, and for part of a card ask for {}", native::kMemory));
  }
  return std::nullopt;
}

std::optional<Error> FlawOfContainer(const Json& container) {
  const Json& resources = At(container, "resources");
  if (auto flaw = NearMissIn(container, {"resources"})) return flaw;
  if (auto flaw = NearMissIn(resources, {"limits", "requests", "claims"})) return flaw;
  return FlawOfExtendedAmounts(resources);
}

// The path of a GPU resource that stands directly in `value`, or under its resources, limits or requests.
// NOLINTNEXTLINE(misc-no-recursion): the parser has limited the depth.
std::string StrayResourceIn(const Json& value, const Json& in_place) {
  for (const auto& member : MembersOf(value)) {
    std::string key = Shorten(member.key(), 80);
    if (LooksLikeGpuResource(key)) return key;
    const bool is_list = key == "limits" || key == "requests";
    if ((!is_list && key != "resources") || (is_list && &value == &in_place && member.value().is_object()))
      continue;
    for (const Json& list :
         member.value().is_array() ? ItemsOf(member.value()) : std::span(&member.value(), 1)) {
      if (const std::string rest = StrayResourceIn(list, in_place); !rest.empty())
        return fmt::format("{}.{}", key, rest);
      if (LooksLikeGpuResource(TextOf(list))) return key;  // No space follows its colon.
    }
  }
  return "";
}

std::optional<Error> FlawOfPlace(const Json& value, const Json& in_place) {
  const std::string stray = StrayResourceIn(value, in_place);
  if (stray.empty()) return std::nullopt;
  return Flaw(fmt::format("has a GPU amount at {}, in a place or form that Kubernetes does not read", stray),
              "write NAME: AMOUNT directly under a container's resources.limits, and check the indentation");
}

}  // namespace

std::optional<Error> MistakeInHostAmounts(const Json& pod) {
  for (const Json* container : ContainersOf(pod)) {
    if (auto flaw =
            InContainer(*container, FlawOfQuantities(At(*container, "resources"), /*of_extended=*/false)))
      return flaw;
  }
  const auto flaw = FlawOfQuantities(At(pod, "spec", "resources"), /*of_extended=*/false);
  return flaw ? std::optional(flaw->Within("its pod ")) : std::nullopt;
}

std::optional<Error> FlawOfPod(const Json& pod, bool is_built_in) {
  for (const Json* container : ContainersOf(pod)) {
    if (auto flaw = InContainer(*container, FlawOfContainer(*container))) return flaw;
    if (auto flaw = InContainer(*container, FlawOfPlace(*container, At(*container, "resources"))))
      return flaw;
  }
  if (!is_built_in) return std::nullopt;
  const Json& spec = At(pod, "spec");
  auto flaw = NearMissIn(
      spec, {"containers", "initContainers", "nodeName", "nodeSelector", "affinity", "tolerations"});
  if (!flaw) flaw = FlawOfPlace(spec, {});
  return flaw ? std::optional(flaw->Within("its pod's spec ")) : std::nullopt;
}

std::optional<Error> MisspeltCountIn(const Json& spec) {
  const auto flaw = NearMissIn(spec, {"replicas", "parallelism", "completions"});
  return flaw ? std::optional(flaw->Within("its spec ")) : std::nullopt;
}

}  // namespace gpuslice::manifests

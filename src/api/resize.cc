#include "api/resize.h"

#include <fmt/format.h>

#include <array>
#include <ranges>

#include "base/text.h"
#include "model/quantity.h"

namespace gpuslice {
namespace {

constexpr std::size_t kLongestWish = 8192;
constexpr auto kResizeStates = std::to_array<std::string_view>({"Booking", "Shrinking", "Done", "Refused"});

std::string Quoted(std::string_view typed) { return '"' + Printable(Shorten(typed, 60)) + '"'; }

std::vector<std::string> ResizableContainers(const Request& request) {
  std::vector<std::string> names;
  for (const ContainerRequest& container : request.containers) {
    if (container.role != Role::kInit) names.push_back(container.name);
  }
  return names;
}

// Each as KEY=VALUE, however it was spaced. A colon can stand for the equals sign.
std::vector<std::string> WishEntries(std::string_view text) {
  std::string spaced;
  for (const char letter : text)
    spaced += letter == '=' || letter == ':' ? std::string(" = ") : std::string(1, letter);
  const std::vector<std::string> words = SplitWords(spaced);
  std::vector<std::string> entries;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (entries.empty() || (i + 1 < words.size() && words[i + 1] == "=")) entries.emplace_back();
    // Two numbers must not run together, as in "1,5Gi" with a decimal comma.
    const bool follows_value = entries.back().contains('=') && !entries.back().ends_with('=');
    entries.back() += (follows_value ? " " : "") + words[i];
  }
  return entries;
}

template <class Value>
Result<> SetOnce(std::optional<Value>& field, const std::string& key, const Result<Value>& value) {
  if (!value) return std::unexpected(value.error());
  if (field && field != *value) return InvalidError(Quoted(key) + " is given twice", "keep one");
  field = *value;
  return {};
}

Result<> ReadWishEntry(const std::string& entry, const Request& request, ResizeWish& wish) {
  const std::string key = Lowercase(entry.substr(0, entry.find('=')));
  const std::string value = entry.substr(std::min(key.size() + 1, entry.size()));
  const std::size_t dot = key.rfind('.');
  const std::string what = key.substr(dot + 1);
  if (what != "memory" && what != "compute") {
    return InvalidError(Quoted(entry) + " is not understood",
                        "write memory=12Gi or compute=50, or main.memory=12Gi for the container main");
  }
  return ContainerToResize(dot != std::string::npos ? key.substr(0, dot) : "", request)
      .and_then([&](const std::string& name) {
        return what == "memory" ? SetOnce(wish[name].memory, key, ReadMemoryShare(value))
                                : SetOnce(wish[name].compute, key, ReadComputeShare(value));
      });
}

// Exactly, and with a unit.
std::string QuantityOf(Bytes size) {
  for (const auto& [unit, suffix] : {std::pair(GiB(1), "Gi"), std::pair(MiB(1), "Mi")}) {
    if (size.count() % unit.count() == 0) return fmt::format("{}{}", size.count() / unit.count(), suffix);
  }
  if (size.count() % 1'000'000 == 0) return fmt::format("{}M", size.count() / 1'000'000);
  return fmt::format("{}.{:03}k", size.count() / 1000, size.count() % 1000);
}

Json RecordIn(const Json& pod, const char* annotation) {
  const std::optional<std::string_view> text = AnnotationOf(pod, annotation);
  return text ? ParseJson(*text).value_or(nullptr) : Json();
}

}  // namespace

Result<std::string> ContainerToResize(const std::string& name, const Request& request) {
  const std::vector<std::string> names = ResizableContainers(request);
  if (names.empty()) return InvalidError("no running container of the pod asks for a GPU");
  if (name.empty() && names.size() == 1) return names.front();
  if (std::ranges::contains(names, name)) return name;
  return InvalidError(name.empty() ? "several containers of the pod have a GPU"
                                   : "the pod has no running container " + Quoted(name) + " with a GPU",
                      "name one of " + FirstFew(names, 8));
}

Result<Bytes> ReadMemoryShare(std::string_view text) {
  if (const Bytes size = ParseSize(Trim(text)).value_or(Bytes()); size >= MiB(1)) return size;
  return InvalidError(Quoted(text) + " is not a size of at least 1Mi",
                      "write one with its unit, such as 12Gi or 1536Mi");
}

Result<std::int64_t> ReadComputeShare(std::string_view text) {
  const std::string_view typed = Trim(text);
  const std::int64_t percent =
      ParseInteger(Trim(typed.substr(0, typed.size() - (typed.ends_with('%') ? 1 : 0)))).value_or(-1);
  if (percent >= 0 && percent <= 100) return percent;
  return InvalidError(Quoted(text) + " is not a percentage of compute", "write a whole number from 0 to 100");
}

Result<ResizeWish> ReadResizeWish(std::string_view text, const Request& request) {
  if (text.size() > kLongestWish) {
    return TooLargeError(fmt::format("{} is longer than {} bytes", kResizeAnnotation, kLongestWish),
                         "shorten it");
  }
  ResizeWish wish;
  for (const std::string& entry : WishEntries(text)) {
    if (const Result<> read = ReadWishEntry(entry, request, wish); !read)
      return std::unexpected(read.error());
  }
  return wish;
}

std::string WriteResizeWish(const ResizeWish& wish, const Request& request) {
  std::vector<std::string> entries;
  for (const auto& [name, share] : wish) {
    const std::string prefix = ResizableContainers(request).size() > 1 ? name + "." : "";
    if (share.memory) entries.push_back(prefix + "memory=" + QuantityOf(*share.memory));
    if (share.compute) entries.push_back(fmt::format("{}compute={}", prefix, *share.compute));
  }
  return Join(entries, ",");
}

ResizeBooking ReadResizeBooking(const Json& pod) {
  const Json record = RecordIn(pod, kResizeBookingAnnotation);
  const auto text_at = [&](const char* member) { return Printable(Shorten(TextAt(record, member), 400)); };
  return {.ask_id = IntegerOf(At(record, "ask")).value_or(0),
          .refusal = {.cause = text_at("refusal"), .remedy = text_at("remedy")}};
}

std::string WriteResizeBooking(const ResizeBooking& booking) {
  if (booking.IsBooked()) return ToText(JsonObject{{"ask", booking.ask_id}});
  return ToText(JsonObject{
      {"ask", booking.ask_id}, {"refusal", booking.refusal.cause}, {"remedy", booking.refusal.remedy}});
}

std::optional<ResizeStatus> ReadResizeStatus(const Json& pod) {
  const Json record = RecordIn(pod, kResizeStatusAnnotation);
  const auto* state = std::ranges::find(kResizeStates, TextOf(At(record, "state")));
  if (state == kResizeStates.end()) return std::nullopt;
  return ResizeStatus{.request = TextAt(record, "request"),
                      .state = static_cast<ResizeStatus::State>(state - kResizeStates.begin()),
                      .message = TextAt(record, "message")};
}

std::string WriteResizeStatus(const ResizeStatus& status) {
  return ToText(JsonObject{{"request", status.request},
                           {"state", kResizeStates.at(std::to_underlying(status.state))},
                           {"message", status.message}});
}

std::string ResizeRequestOf(const Json& pod) {
  return Shorten(AnnotationOf(pod, kResizeAnnotation).value_or(""), kLongestWish + 16);
}

}  // namespace gpuslice

#include "diagnose/state/reader.h"

#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>

namespace gpuslice::diagnose {

Result<bool> Reader::List(kube::Collection collection, const std::string& loss,
                          const std::function<void()>& on_start,
                          const std::function<void(const Json&)>& on_item) {
  collection.page_size = 500;  // kubectl's.
  const auto listed = kube::List(client_, collection, std::chrono::seconds(30), on_start, on_item);
  if (listed) return true;
  if (listed.error().status != 403) return std::unexpected(kube::ErrorOf(listed.error()));
  on_start();
  NoteMissingRight(fmt::format("list {} {}", collection.resource,
                               collection.ns.empty() ? "cluster-wide" : "in namespace " + collection.ns),
                   loss);
  return false;
}

std::optional<std::vector<Json>> Reader::ListWhole(const kube::Collection& collection,
                                                   const std::string& loss) {
  std::vector<Json> items;
  const Result<bool> listed = List(
      collection, loss, [&] { items.clear(); }, [&](const Json& item) { items.push_back(Detached(item)); });
  if (!listed) {
    NoteGap(
        fmt::format("{}, because listing {} failed: {}", loss, collection.resource, listed.error().Text()));
  }
  if (!listed.value_or(false)) return std::nullopt;
  return items;
}

void Reader::NoteMissingRight(const std::string& right, const std::string& loss) {
  NoteGap(fmt::format("{}, because you lack the right to {}", loss, right));
}

void Reader::NoteGap(const std::string& gap) {
  const std::scoped_lock lock(mutex_);
  if (!std::ranges::contains(gaps_, gap)) gaps_.push_back(gap);
}

std::vector<std::string> Reader::Gaps() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> gaps = gaps_;
  std::ranges::sort(gaps);  // Lists are read side by side, and end in any order.
  return gaps;
}

Duration AgeOf(const std::string& timestamp) {
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, timestamp, &time, nullptr)) return {};
  return std::max(absl::ToChronoMilliseconds(absl::Now() - time), Duration());
}

}  // namespace gpuslice::diagnose

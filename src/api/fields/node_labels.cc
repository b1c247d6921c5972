#include "api/fields/node_labels.h"

namespace gpuslice {

NodeLabels::NodeLabels(const TextMap& labels) {
  entries_.reserve(labels.size());
  for (const auto& [key, value] : labels) entries_.emplace_back(InternedText(key), InternedText(value));
}

std::optional<std::string_view> NodeLabels::Find(std::string_view key) const {
  const auto found =
      std::ranges::lower_bound(entries_, key, {}, [](const auto& it) { return it.first.view(); });
  if (found == entries_.end() || found->first.view() != key) return std::nullopt;
  return found->second.view();
}

bool NodeLabels::Includes(const TextMap& wanted) const {
  return std::ranges::all_of(wanted, [&](const auto& it) { return Find(it.first) == it.second; });
}

TextMap NodeLabels::ToMap() const {
  TextMap labels;
  for (const auto& [key, value] : entries_) labels.emplace(key.view(), value.view());
  return labels;
}

}  // namespace gpuslice

#pragma once

#include <vector>

#include "api/fields/fields.h"

namespace gpuslice {

// A node's labels. Nodes have dozens, mostly the same ones, so each key and value is shared. A TextMap for
// each node would take five times the memory.
class NodeLabels {
 public:
  NodeLabels() = default;
  explicit NodeLabels(const TextMap& labels);

  [[nodiscard]] std::optional<std::string_view> Find(std::string_view key) const;
  [[nodiscard]] bool Includes(const TextMap& wanted) const;
  [[nodiscard]] TextMap ToMap() const;

 private:
  std::vector<std::pair<InternedText, InternedText>> entries_;  // By key.
};

}  // namespace gpuslice

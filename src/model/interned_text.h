#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace gpuslice {

// A text that many objects have in common, such as the labels of a Deployment's pods. Equal texts share one
// copy, which goes with the last of them. Thread-safe. Boost.Flyweight would slow down every file's build.
class InternedText {
 public:
  InternedText() = default;
  explicit InternedText(std::string_view text);

  [[nodiscard]] std::string_view view() const { return text_ ? *text_ : std::string_view(); }

  friend bool operator==(const InternedText&, const InternedText&) = default;

 private:
  std::shared_ptr<const std::string> text_;  // Null for the empty text.
};

}  // namespace gpuslice

#pragma once

#include <compare>
#include <memory>
#include <string>
#include <utility>

namespace gpuslice {

// For a person, and may be reworded at any time, so no logic reads it.
struct Advice {
  std::string cause;
  std::string remedy;  // Empty where none is known.

  // One sentence: the cause, a semicolon and the remedy.
  [[nodiscard]] std::string Text() const { return remedy.empty() ? cause : cause + "; " + remedy; }

  friend auto operator<=>(const Advice&, const Advice&) = default;
};

// What is wrong with a request or a node, if anything. Few have a flaw, so it takes only a pointer's room.
class Flaw {
 public:
  Flaw() = default;
  explicit Flaw(std::string cause, std::string remedy = "")
      : Flaw(Advice{.cause = std::move(cause), .remedy = std::move(remedy)}) {}
  explicit Flaw(Advice advice)
      : advice_(advice.cause.empty() ? nullptr : std::make_shared<const Advice>(std::move(advice))) {}

  [[nodiscard]] bool empty() const { return advice_ == nullptr; }
  [[nodiscard]] Advice advice() const { return empty() ? Advice() : *advice_; }
  [[nodiscard]] std::string Text() const { return empty() ? "" : advice_->Text(); }

  // This one or, if it is empty, the other.
  [[nodiscard]] Flaw Or(const Flaw& other) const { return empty() ? other : *this; }

  friend std::strong_ordering operator<=>(const Flaw& a, const Flaw& b) {
    if (a.advice_ == b.advice_) return std::strong_ordering::equal;
    if (a.empty()) return std::strong_ordering::less;
    return b.empty() ? std::strong_ordering::greater : *a.advice_ <=> *b.advice_;
  }
  friend bool operator==(const Flaw& a, const Flaw& b) { return std::is_eq(a <=> b); }

 private:
  std::shared_ptr<const Advice> advice_;
};

}  // namespace gpuslice

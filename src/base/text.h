#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuslice {

// Makes text that others wrote safe for a terminal or a log line. Control characters, and the invisible ones
// that reorder or hide text, become spaces. A byte that is not UTF-8 becomes "?". The text never grows.
std::string Printable(std::string_view text);

// The same, with `replace` to say what stands for each such character.
std::string WithControlsReplaced(std::string_view text, std::string (*replace)(char32_t control));

// Cuts `text` to about `limit` bytes, between UTF-8 characters, and marks the cut with "...".
std::string Shorten(std::string_view text, std::size_t limit);

// As one word of a shell command that a person is told to run.
std::string ShellWord(std::string_view text);

// "1 node" or "2 nodes".
std::string Counted(std::size_t count, std::string_view noun);

// As kubectl gives an age: "45s", "12m", "3h5m" or "4d".
std::string ShortDuration(std::int64_t seconds);

// "a, b and 3 more".
std::string FirstFew(const std::vector<std::string>& names, std::size_t most);

// The whole of `text` as a decimal number.
std::optional<std::int64_t> ParseInteger(std::string_view text);

// Without white space at either end.
std::string_view Trim(std::string_view text);

// The trimmed pieces between separators. Empty ones are left out.
std::vector<std::string> Split(std::string_view text, char separator);

// As Split, for a list that people type: commas, semicolons and line ends all separate.
std::vector<std::string> SplitList(std::string_view text);
// The same where no entry can hold a space, so spaces separate too.
std::vector<std::string> SplitWords(std::string_view text);

std::string Join(const std::vector<std::string>& pieces, std::string_view separator);

std::string Lowercase(std::string_view text);

bool EqualsIgnoreCase(std::string_view a, std::string_view b);

}  // namespace gpuslice

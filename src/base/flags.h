#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own.
class App;
}

namespace gpuslice {

// A program's command line, with --help and --version. It keeps CLI11, which is slow to compile, in one file.
// Each `value` holds the default, and must outlive Parse. A `name` with no dash is a positional argument.
class Flags {
 public:
  Flags(const std::string& program, const std::string& description);

  // `variable`, when set and not empty, replaces the default.
  void Text(const std::string& name, std::string& value, const std::string& help,
            const std::string& variable = "");
  // It can be given several times.
  void Texts(const std::string& name, std::vector<std::string>& values, const std::string& help);
  // The same, but each time it takes one word.
  void Repeated(const std::string& name, std::vector<std::string>& values, const std::string& help);
  // One of `choices`, in any letter case.
  void Choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
              const std::string& help);
  void Number(const std::string& name, int& value, int least, int most, const std::string& help,
              const std::string& variable = "");
  void Switch(const std::string& name, bool& value, const std::string& help);
  // As ParseTimeout reads it.
  void Length(const std::string& name, Duration& value, const std::string& help);

  // Adds a subcommand. A program that has any must be given one.
  Flags Command(const std::string& name, const std::string& description);

  // Returns the exit status if the program should end now, having printed the help, version or mistake.
  std::optional<int> Parse(int argc, const char* const* argv);

  // Whether Parse met this subcommand.
  [[nodiscard]] bool WasChosen() const;

  // Whether Parse met the flag, even with an empty value.
  [[nodiscard]] bool Given(const std::string& name) const;

  struct Completion {
    std::vector<std::string> words;  // Commands, flags or choices that can stand last.
    std::string wanted;  // Else the flag or positional argument whose value that is, such as "--context".
    std::map<std::string, std::string> given;  // The flags before it, by their long names.
  };
  // For a shell. `typed` lacks the program's name, and its last word is the one being typed.
  [[nodiscard]] Completion Complete(const std::vector<std::string>& typed) const;

 private:
  explicit Flags(std::shared_ptr<CLI::App> app) : app_(std::move(app)) {}

  std::shared_ptr<CLI::App> app_;
};

// Prints a mistake in the settings, and returns the exit status for it.
int RefuseSettings(std::string_view program, std::string_view mistake);

}  // namespace gpuslice

#include "base/flags.h"

#include <CLI/CLI.hpp>
#include <absl/time/time.h>

#include <iostream>
#include <set>
#include <span>

#include "base/duration.h"
#include "base/text.h"
#include "base/version.h"

namespace gpuslice {
namespace {

const CLI::Option* FindFlag(const CLI::App& command, const CLI::App& program, const std::string& flag) {
  if (!flag.starts_with('-')) return nullptr;
  const CLI::Option* option = command.get_option_no_throw(flag);
  return option != nullptr ? option : program.get_option_no_throw(flag);
}

void AddNextWords(const CLI::App& command, const CLI::App& program, bool wants_flag,
                  Flags::Completion& completion) {
  for (const CLI::App* app : std::set{&command, &program}) {
    for (const CLI::Option* option : app->get_options()) {
      if (wants_flag && !option->get_positional()) completion.words.push_back(option->get_name());
      if (!wants_flag && option->get_positional() && completion.wanted.empty())
        completion.wanted = option->get_name();
    }
  }
  std::ranges::sort(completion.words);
  completion.words.erase(std::ranges::unique(completion.words).begin(), completion.words.end());
  if (wants_flag) return;
  for (const CLI::App* next : command.get_subcommands({})) completion.words.push_back(next->get_name());
}

}  // namespace

Flags::Flags(const std::string& program, const std::string& description)
    : app_(std::make_shared<CLI::App>(description, program)) {
  app_->set_version_flag("--version", program + " " + std::string(Version()));
  app_->option_defaults()->always_capture_default()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

void Flags::Text(const std::string& name, std::string& value, const std::string& help,
                 const std::string& variable) {
  CLI::Option* option = app_->add_option(name, value, help)->envname(variable);
  if (!name.starts_with('-')) option->multi_option_policy(CLI::MultiOptionPolicy::Throw);
}

void Flags::Texts(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  app_->add_option(name, values, help)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)->default_str("");
}

void Flags::Repeated(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  app_->add_option(name, values, help)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->allow_extra_args(false)
      ->default_str("");
}

void Flags::Choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
                   const std::string& help) {
  const auto read = [&value, name, choices](const std::string& text) {
    value = Lowercase(Trim(text));
    if (!std::ranges::contains(choices, value)) {
      throw CLI::ValidationError(name + " takes " + Join(choices, " or ") + ", not \"" + text + "\"");
    }
  };
  app_->add_option_function<std::string>(name, read, help)->type_name(Join(choices, "|"))->default_str(value);
}

void Flags::Number(const std::string& name, int& value, int least, int most, const std::string& help,
                   const std::string& variable) {
  // CLI11 passes over a variable that fails a validator, so the check is made where it cannot.
  const auto read = [&value, name, least, most, variable](const std::string& text) {
    const auto number = ParseInteger(Trim(text));
    if (!number || *number < least || *number > most) {
      throw CLI::ValidationError(name + (variable.empty() ? "" : " (or " + variable + ")") +
                                 " takes a whole number from " + std::to_string(least) + " to " +
                                 std::to_string(most) + ", not \"" + text + "\"");
    }
    value = static_cast<int>(*number);
  };
  app_->add_option_function<std::string>(name, read, help)
      ->type_name("NUMBER")
      ->default_str(std::to_string(value))
      ->envname(variable);
}

void Flags::Switch(const std::string& name, bool& value, const std::string& help) {
  app_->add_flag(name, value, help)->default_str("");
}

void Flags::Length(const std::string& name, Duration& value, const std::string& help) {
  const auto read = [&value, name](const std::string& text) {
    const std::optional<Duration> length = ParseTimeout(text);
    if (!length) {
      throw CLI::ValidationError(name + " takes a time with its unit, such as 30s or 10m, not \"" + text +
                                 "\"");
    }
    value = *length;
  };
  app_->add_option_function<std::string>(name, read, help)
      ->type_name("TIME")
      ->default_str(absl::FormatDuration(absl::FromChrono(value)));
}

Flags Flags::Command(const std::string& name, const std::string& description) {
  app_->require_subcommand(0, 1);
  app_->fallthrough();
  return Flags(std::shared_ptr<CLI::App>(app_, app_->add_subcommand(name, description)));
}

std::optional<int> Flags::Parse(int argc, const char* const* argv) {
  try {
    app_->parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app_->exit(help_or_version);
  } catch (const CLI::ParseError& mistake) {
    std::string text = mistake.what();
    if (const std::string name = app_->get_name() + ": "; text.starts_with(name)) text.erase(0, name.size());
    return RefuseSettings(app_->get_name(), text + "; see --help");
  }
  if (app_->get_require_subcommand_max() == 0 || !app_->get_subcommands().empty()) return std::nullopt;
  std::cout << app_->help();
  return 0;
}

bool Flags::WasChosen() const { return app_->parsed(); }

bool Flags::Given(const std::string& name) const { return app_->count(name) > 0; }

Flags::Completion Flags::Complete(const std::vector<std::string>& typed) const {
  Completion completion;
  const CLI::App* command = app_.get();
  const CLI::Option* open = nullptr;  // The flag that still lacks its value.
  for (const std::string& word : std::span(typed).first(typed.size() - 1)) {
    const std::string flag = word.substr(0, word.find('='));
    if (const CLI::Option* option = std::exchange(open, nullptr)) {
      completion.given[option->get_name()] = word;
    } else if (const CLI::App* chosen = app_->get_subcommand_no_throw(word);
               chosen != nullptr && command == app_.get()) {
      command = chosen;
    } else if (const CLI::Option* named = FindFlag(*command, *app_, flag); named != nullptr && flag != word) {
      completion.given[named->get_name()] = word.substr(flag.size() + 1);
    } else if (named != nullptr && named->get_expected_min() > 0) {
      open = named;
    }
  }
  if (open != nullptr) {
    completion.wanted = open->get_name();
    if (open->get_type_name().contains('|')) completion.words = Split(open->get_type_name(), '|');
  } else {
    AddNextWords(*command, *app_, typed.back().starts_with('-'), completion);
  }
  return completion;
}

int RefuseSettings(std::string_view program, std::string_view mistake) {
  std::cerr << program << ": " << Printable(mistake) << '\n';
  return 2;
}

}  // namespace gpuslice

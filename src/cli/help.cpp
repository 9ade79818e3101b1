#include "cli/help.hpp"

#include <fmt/format.h>

#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <warpfold/command.hpp>

#include "cli/text.hpp"

namespace warpfold::cli {
namespace {

class HelpFormatter : public CLI::Formatter {
 public:
  // CLI11's own adds each flag that this one excludes or needs.
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_type_size() == 0 || option->get_positional()) return "";
    const bool repeats = option->get_expected_max() > 1;
    return " " + option->get_type_name() + (repeats ? " ..." : "");
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    const bool is_marked = option->get_required() && option->nonpositional();
    return wrap(option->get_description() + (is_marked ? " (required)" : ""), 0,
                kLineWidth - get_column_width());
  }
};

std::vector<std::string> flag_names(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

std::vector<std::string> subcommand_names(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return names;
}

// Not "--", nor a negative number.
bool is_flag(std::string_view word) {
  return word.starts_with('-') && word.find_first_not_of("-0123456789.,") != word.npos;
}

}  // namespace

std::shared_ptr<CLI::FormatterBase> make_help_formatter() {
  return std::make_shared<HelpFormatter>();
}

void set_example(CLI::App& command, const std::vector<std::string>& lines) {
  command.footer(lines.empty() ? "" : fmt::format("Example:\n  {}", fmt::join(lines, "\n  ")));
}

std::string explain_parse_error(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen.front();
  const std::string see_help =
      fmt::format("; see warpfold {}--help", chosen.empty() ? "" : command.get_name() + " ");
  const auto unknown = [&](const char* kind, const std::string& word, const auto& names) {
    const std::string suggestion = tuning::command::did_you_mean(word, names);
    return fmt::format("unknown {} '{}'{}", kind, word, suggestion.empty() ? see_help : suggestion);
  };

  // A mistyped word comes first, since it may be why a required flag seems to be missing.
  if (const auto words = app.remaining(); !words.empty() && !words.front().starts_with('-')) {
    return unknown("command", words.front(), subcommand_names(app));
  }
  for (const std::string& word : command.remaining()) {
    if (is_flag(word)) return unknown("flag", word.substr(0, word.find('=')), flag_names(command));
  }
  return error.what() + see_help;
}

}  // namespace warpfold::cli

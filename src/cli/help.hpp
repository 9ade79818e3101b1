#pragma once

#include <CLI/App.hpp>
#include <memory>
#include <string>
#include <vector>

// The layout of --help, and the message for a command line that does not parse.
namespace warpfold::cli {

// Subcommands inherit it if they are added after it is set.
std::shared_ptr<CLI::FormatterBase> make_help_formatter();

// Ends the command's help with these lines. They must run as they are, in an empty folder.
void set_example(CLI::App& command, const std::vector<std::string>& lines);

std::string explain_parse_error(const CLI::App& app, const CLI::ParseError& error);

}  // namespace warpfold::cli

#include "cli/options.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/errors.hpp"

namespace warpfold::cli {
namespace {

// Whether the word is a further value of the flag, and not the next flag or the operator.
bool continues_list(std::string_view flag, std::string_view word) {
  if (flag == "--dims") word.remove_prefix(std::min(word.rfind('='), word.size()));
  return (flag == "--shape" || flag == "--dims") && word.find_first_of("0123456789") != word.npos &&
         word.find_first_not_of("0123456789xX,.()[]{} =") == word.npos;
}

}  // namespace

std::vector<tuning::Problem> problems_of(const Options& options) {
  return command::parse_problems({.op = options.op,
                                  .alignment = options.alignment,
                                  .batch_invariant = options.batch_invariant,
                                  .inputs = parse_files(options.inputs, "--in"),
                                  .graph = options.graph,
                                  .generated = options.generated},
                                 options.problem);
}

tuning::Problem problem_of(const Options& options) {
  const std::vector<tuning::Problem> problems = problems_of(options);
  if (problems.size() > 1) {
    throw_error(
        "--shape and --dims list {} problems, and only tune takes lists; give each size once",
        problems.size());
  }
  return problems.front();
}

// A path may hold commas and equals signs, so only the first equals sign separates.
std::map<std::string, std::filesystem::path> parse_files(const std::vector<std::string>& given,
                                                         std::string_view flag) {
  std::map<std::string, std::filesystem::path> files;
  for (const std::string& text : given) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos || equals + 1 == text.size()) {
      throw_error("{0} '{1}' should be name=file, such as {2}={2}.npy", flag, text,
                  flag == "--in" ? "x" : "y");
    }
    const std::string name = text.substr(0, equals);
    if (!files.emplace(name, text.substr(equals + 1)).second) {
      throw_error("{}: '{}' is given twice", flag, name);
    }
  }
  return files;
}

std::vector<std::string> repeat_list_flags(const std::vector<std::string>& arguments) {
  std::vector<std::string> words;
  for (const std::string& word : arguments) {
    if (words.size() >= 2 && continues_list(words[words.size() - 2], word)) {
      const std::string flag = words[words.size() - 2];
      if (flag == "--shape" && word.find_first_of("xX,") == word.npos) {
        throw_error(
            "--shape {0} {1} could be one shape or two; write {0}x{1}, or '{{{0},{1}}}' in quotes",
            words.back(), word);
      }
      words.push_back(flag);
    }
    words.push_back(word);
  }
  return words;
}

void require_value(std::string_view value, std::string_view flag) {
  if (value.find_first_not_of(" \t\r\n") == value.npos) throw_error("{} is empty", flag);
}

}  // namespace warpfold::cli

#include "cli/options.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "api/notation.hpp"
#include "base/error.hpp"
#include "problem/text.hpp"

namespace warpfold::cli {
namespace {

// A flag given twice says the same as one with a comma.
std::string joined(const std::vector<std::string>& values) {
  return fmt::to_string(fmt::join(values, ","));
}

// Not a flag, nor an operator, which may come last.
bool continues(std::string_view flag, std::string_view word) {
  if (flag == "--dims") word.remove_prefix(std::min(word.rfind('='), word.size()));
  return (flag == "--shape" || flag == "--dims") && word.find_first_of("0123456789") != word.npos &&
         word.find_first_not_of("0123456789xX,.()[]{} =") == word.npos;
}

}  // namespace

std::vector<tuning::Problem> problems_of(const Options& options) {
  tuning::Problem problem{.op = options.op,
                          .alignment = options.alignment,
                          .batch_invariant = options.batch_invariant,
                          .inputs = parse_files(options.inputs, "--in"),
                          .graph = options.graph};
  for (const std::string_view column : split(options.columns)) problem.columns.emplace_back(column);
  if (options.dtype) parse_dtypes(*options.dtype, "--dtype", problem);
  if (options.axis) problem.axes = parse_axes(*options.axis, "--axis");
  if (options.strides) problem.strides = parse_extents(*options.strides, "--strides");
  for (const auto& [scalar, value] : parse_assignments(joined(options.scalars), "--set")) {
    problem.scalars[scalar] = parse_number(value, "--set " + scalar);
  }
  const std::string dynamic = joined(options.dynamic);
  for (const std::string_view index : split(dynamic)) problem.dynamic.emplace(index);
  const std::string without = joined(options.without);
  for (const std::string_view input : split(without)) problem.without.emplace(input);

  std::vector<Shape> shapes;
  for (const std::string& word : options.shapes) {
    std::ranges::move(parse_shapes(word, "--shape"), std::back_inserter(shapes));
  }
  return combine(problem, shapes, parse_dims(options.dims, "--dims"), "--shape and --dims");
}

tuning::Problem problem_of(const Options& options) {
  const std::vector<tuning::Problem> problems = problems_of(options);
  if (problems.size() > 1) {
    fail("--shape and --dims list {} problems, and only tune takes lists; give each size once",
         problems.size());
  }
  return problems.front();
}

// A path may hold commas and equals signs, so this is not parse_assignments.
std::map<std::string, std::filesystem::path> parse_files(const std::vector<std::string>& given,
                                                         std::string_view flag) {
  std::map<std::string, std::filesystem::path> files;
  for (const std::string& text : given) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos || equals + 1 == text.size()) {
      fail("{0} '{1}' should be name=file, such as {2}={2}.npy", flag, text,
           flag == "--in" ? "x" : "y");
    }
    const std::string name = text.substr(0, equals);
    if (!files.emplace(name, text.substr(equals + 1)).second) {
      fail("{}: '{}' is given twice", flag, name);
    }
  }
  return files;
}

std::vector<std::string> repeat_list_flags(const std::vector<std::string>& arguments) {
  std::vector<std::string> words;
  for (const std::string& word : arguments) {
    if (words.size() >= 2 && continues(words[words.size() - 2], word)) {
      const std::string flag = words[words.size() - 2];
      if (flag == "--shape" && word.find_first_of("xX,") == word.npos) {
        fail("--shape {0} {1} could be one shape or two; write {0}x{1}, or '{{{0},{1}}}' in quotes",
             words.back(), word);
      }
      words.push_back(flag);
    }
    words.push_back(word);
  }
  return words;
}

}  // namespace warpfold::cli

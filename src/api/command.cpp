#include <fmt/format.h>

#include <algorithm>
#include <warpfold/command.hpp>

#include "api/boundary.hpp"
#include "api/kernel_builder.hpp"
#include "api/notation.hpp"
#include "api/shape_range.hpp"
#include "base/suggest.hpp"
#include "problem/text.hpp"
#include "report/wrap.hpp"
#include "search/strategy.hpp"
#include "tuning/processes.hpp"
#include "tuning/tune.hpp"

namespace warpfold::tuning::command {

std::vector<Problem> parse_problems(Problem base, const ProblemFlags& flags) try {
  // A flag given twice says the same as one with a comma.
  const auto joined = [](const auto& values) { return fmt::to_string(fmt::join(values, ",")); };

  for (const std::string& column : parse_list(flags.columns)) base.columns.push_back(column);
  if (flags.dtype) parse_dtypes(*flags.dtype, "--dtype", base);
  if (flags.axis) base.axes = parse_axes(*flags.axis, "--axis");
  if (flags.strides) base.strides = parse_extents(*flags.strides, "--strides");
  for (const auto& [scalar, value] : parse_assignments(joined(flags.scalars), "--set")) {
    base.scalars[scalar] = parse_number(value, "--set " + scalar);
  }
  for (const std::string& index : parse_list(joined(flags.dynamic))) base.dynamic.insert(index);
  for (const std::string& input : parse_list(joined(flags.without))) base.without.insert(input);
  for (const std::string& word : flags.layouts) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos)
      fail("--layout '{}' should be like weight=f32:512x64:1,512", word);
    const std::string tensor(trim(std::string_view(word).substr(0, equals)));
    const TensorLayout layout = parse_layout(word.substr(equals + 1), "--layout " + tensor);
    if (!base.layouts.emplace(tensor, layout).second) fail("--layout: '{}' is given twice", tensor);
  }

  std::vector<Shape> shapes;
  for (const std::string& word : flags.shapes) {
    std::ranges::move(parse_shapes(word, "--shape"), std::back_inserter(shapes));
  }
  return combine(base, shapes, parse_dims(flags.dims, "--dims"), "--shape and --dims");
} catch (...) {
  rethrow_as_public();
}

bool has_ranges(const Problem& problem) { return warpfold::has_ranges(problem); }

std::int64_t parse_integer(std::string_view text, std::string_view flag) try {
  return warpfold::parse_integer(text, flag);
} catch (...) {
  rethrow_as_public();
}

double parse_number(std::string_view text, std::string_view flag) try {
  return warpfold::parse_number(text, flag);
} catch (...) {
  rethrow_as_public();
}

DType parse_dtype(std::string_view text) try {
  return static_cast<DType>(warpfold::parse_dtype(text));
} catch (...) {
  rethrow_as_public();
}

std::vector<std::string> parse_list(std::string_view text) {
  const std::vector<std::string_view> items = split(text);
  return {items.begin(), items.end()};
}

std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names) {
  return warpfold::did_you_mean(typed, names);
}

std::string wrap(std::string_view text, std::size_t indent, std::size_t width) {
  return warpfold::wrap(text, indent, width);
}

Defaults defaults() { return {kDefaultTrials, kDefaultTrialsPerPoint, kDefaultKernels}; }

void serve_if_asked(const std::vector<std::string>& arguments) try {
  if (arguments == std::vector<std::string>{kKernelBuilderCommand}) serve_kernel_builder();
  warpfold::serve_if_asked(arguments);
} catch (...) {
  rethrow_as_public();
}

}  // namespace warpfold::tuning::command

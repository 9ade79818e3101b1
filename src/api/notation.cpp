#include "api/notation.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/error.hpp"
#include "operator/operator.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

using tuning::Size;

// Each of `firsts` with each of `seconds`, which `join` adds to a copy of it.
template <typename First>
std::vector<First> product(const std::vector<First>& firsts, const auto& seconds,
                           std::string_view what, const auto& join) {
  if (firsts.size() * seconds.size() > kMostCombinations) {
    fail("{}: the lists make more than {} combinations; use a range, such as 1..4096", what,
         kMostCombinations);
  }
  std::vector<First> all;
  for (const First& first : firsts) {
    for (const auto& second : seconds) join(all.emplace_back(first), second);
  }
  return all;
}

// What lies between the separators that are outside braces.
std::vector<std::string_view> split_outside_braces(std::string_view text,
                                                   std::string_view separators,
                                                   std::string_view what) {
  std::vector<std::string_view> parts;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t i = 0; i < text.size() && depth >= 0 && depth < 2; ++i) {
    depth += (text[i] == '{') - (text[i] == '}');
    if (depth == 0 && separators.find(text[i]) != std::string_view::npos) {
      parts.push_back(trim(text.substr(start, i - start)));
      start = i + 1;
    }
  }
  if (depth != 0) fail("{}: its braces do not match; write a list as {{1,8,64}}", what);
  // As in Python's (4096,), a comma may end it.
  if (!trim(text).ends_with(',')) parts.push_back(trim(text.substr(start)));
  return parts;
}

bool is_between(std::string_view text, char open, char close) {
  return text.starts_with(open) && text.ends_with(close);
}

std::string_view inside(std::string_view text) { return trim(text.substr(1, text.size() - 2)); }

std::int64_t parse_size(std::string_view text, std::string_view what) try {
  if (trim(text).empty()) fail("{}: a number is missing", what);
  return parse_integer(text, what);
} catch (const InputError& error) {
  fail("{}; sizes are written as 4096x1024, 1..4096 or {{1,8,64}}", error.what());
}

// "8", "1..4096" or "{1,8,16..64}".
std::vector<Size> parse_sizes(std::string_view text, std::string_view what) {
  std::vector<Size> sizes;
  for (const std::string_view part :
       split_outside_braces(is_between(text, '{', '}') ? inside(text) : text, ",", what)) {
    const std::size_t dots = part.find("..");
    const std::int64_t least = parse_size(part.substr(0, dots), what);
    sizes.emplace_back(
        least, dots == std::string_view::npos ? least : parse_size(part.substr(dots + 2), what));
  }
  if (sizes.empty()) parse_size({}, what);
  return sizes;
}

std::vector<Dims> parse_dims_word(std::string_view word, std::string_view what) {
  std::vector<Dims> all(1);
  const std::vector<std::string_view> parts = split_outside_braces(word, ",", what);
  if (parts.size() > kMaxIndices) {
    fail("{} has {} indices; the limit is {}", what, parts.size(), kMaxIndices);
  }
  for (const std::string_view part : parts) {
    const std::size_t equals = part.find('=');
    if (equals == 0 || equals == std::string_view::npos) {
      fail("{}: '{}' should be name=value", what, part);
    }
    const std::string index(trim(part.substr(0, equals)));
    if (all.front().contains(index)) fail("{}: '{}' is given twice", what, index);
    all =
        product(all, parse_sizes(trim(part.substr(equals + 1)), fmt::format("{} {}", what, index)),
                what, [&](Dims& dims, const Size& size) { dims[index] = size; });
  }
  return all;
}

}  // namespace

std::vector<Shape> parse_shapes(std::string_view text, std::string_view what) {
  const std::string place = fmt::format("{} '{}'", what, text);
  text = trim(text);
  if (is_between(text, '(', ')') || is_between(text, '[', ']')) {
    text = inside(text);
    if (text.empty()) return {{1}};  // A tensor with no axes has one element.
  }
  std::vector<Shape> shapes(1);
  const std::vector<std::string_view> parts = split_outside_braces(text, "xX,", place);
  if (parts.size() > kMaxRank)
    fail("{} has {} axes; the limit is {}", what, parts.size(), kMaxRank);
  for (const std::string_view part : parts) {
    shapes = product(shapes, parse_sizes(part, place), place,
                     [](Shape& shape, const Size& size) { shape.push_back(size); });
  }
  return shapes;
}

std::vector<Dims> parse_dims(const std::vector<std::string>& words, std::string_view what) {
  std::map<std::vector<std::string>, std::vector<Dims>> lists;
  for (const std::string& word : words) {
    for (Dims& dims : parse_dims_word(word, what)) {
      std::vector<std::string> indices;
      for (const auto& [index, size] : dims) indices.push_back(index);
      lists[indices].push_back(std::move(dims));
    }
  }
  std::vector<Dims> all(1);
  for (const auto& [indices, list] : lists) {
    all = product(all, list, what, [&](Dims& dims, const Dims& more) {
      for (const auto& entry : more) {
        if (!dims.insert(entry).second) fail("{}: '{}' is given twice", what, entry.first);
      }
    });
  }
  return all;
}

void parse_dtypes(std::string_view text, std::string_view what, tuning::Problem& problem) {
  const auto parse = [](std::string_view type) {
    return static_cast<tuning::DType>(parse_dtype(type));
  };
  std::vector<std::string_view> singles;
  for (const std::string_view part : split(text)) {
    if (part.find('=') != std::string_view::npos) {
      singles.push_back(part);
    } else if (std::exchange(problem.dtype, parse(part))) {
      fail("{} '{}' has two types for the whole problem; write one as weight=f32", what, text);
    }
  }
  for (const auto& [tensor, type] :
       parse_assignments(fmt::to_string(fmt::join(singles, ",")), what)) {
    problem.dtypes[tensor] = parse(type);
  }
}

std::vector<std::int64_t> parse_axes(std::string_view text, std::string_view what) {
  return trim(text) == "all" ? Extents{} : parse_extents(text, what);
}

tuning::TensorLayout parse_layout(std::string_view text, std::string_view what) {
  const std::vector<std::string_view> parts = split_outside_braces(text, ":", what);
  if (parts.size() < 2 || parts.size() > 4) {
    fail("{}: '{}' should be TYPE:SHAPE[:STRIDES[:ALIGNMENT]], such as f32:512x64:1,512", what,
         text);
  }
  // A tensor with no axes has an empty shape and no strides.
  const auto extents = [&](std::size_t part) {
    return part < parts.size() && !parts[part].empty() ? parse_extents(parts[part], what)
                                                       : Extents{};
  };
  tuning::TensorLayout layout{static_cast<tuning::DType>(parse_dtype(parts[0])), extents(1),
                              extents(2)};
  if (parts.size() == 4) {
    const std::int64_t bytes = parse_integer(parts[3], what);
    if (bytes < 1 || bytes > 1 << 30) fail("{}: an alignment is from 1 to 2^30 bytes", what);
    layout.alignment = static_cast<int>(bytes);
  }
  return layout;
}

std::vector<tuning::Problem> combine(const tuning::Problem& problem, std::vector<Shape> shapes,
                                     std::vector<Dims> dims, std::string_view what) {
  if (shapes.empty()) shapes.emplace_back();
  if (dims.empty()) dims.emplace_back();
  const auto shaped = product(std::vector{problem}, shapes, what,
                              [](auto& each, const Shape& shape) { each.shape = shape; });
  return product(shaped, dims, what, [](auto& each, const Dims& sizes) { each.dims = sizes; });
}

}  // namespace warpfold

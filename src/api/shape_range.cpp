#include "api/shape_range.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "api/work.hpp"
#include "base/error.hpp"

namespace warpfold {
namespace {

// Visits the ranges in the shape, and then those in the dims. `Asked` may be const.
template <typename Asked>
void for_each_range(Asked& asked, const auto& visit) {
  for (auto& size : asked.shape) {
    if (size.is_range()) visit(size, "--shape");
  }
  for (auto& [index, size] : asked.dims) {
    if (size.is_range()) visit(size, "--dims " + index);
  }
}

std::string spell(std::int64_t least, std::int64_t most) {
  return least == most ? std::to_string(least) : fmt::format("{}..{}", least, most);
}

// Strides stay as they are while a size grows, so they must leave room for the largest.
void check_strides(const Layout& least, const Layout& most) {
  for (std::size_t a = 0; a < most.shape.size(); ++a) {
    const std::int64_t step = std::abs(most.strides[a]);
    if (least.shape[a] == most.shape[a] || step == 0) continue;
    for (std::size_t b = 0; b < most.shape.size(); ++b) {
      const std::int64_t room = std::abs(most.strides[b]) / step;
      if (b != a && most.shape[b] > 1 && room > 0 && room < most.shape[a]) {
        fail(
            "--strides {} leaves room for {} along axis {}, but its range reaches {}; give the "
            "strides of the largest shape, or drop --strides",
            fmt::join(most.strides, ","), room, a, most.shape[a]);
      }
    }
  }
}

// A size may have to equal another, or be divisible by one. Trying each range's ends and one step
// finds such a conflict.
void check_sizes(const ShapeRange& shapes) {
  for (std::size_t r = 0; r < shapes.ranges.size(); ++r) {
    const auto [least, most] = shapes.ranges[r];
    for (const std::int64_t size : {least + 1, most}) {
      Extents sizes = ends_of(shapes, &SizeRange::least);
      sizes[r] = size;
      try {
        warpfold::bind(shapes.op->signature(), shapes.request(sizes));
      } catch (const InputError& error) {
        fail("the range {}..{} does not hold at {}: {}", least, most, size, error.what());
      }
    }
  }
}

// The label of the smallest problem, with the ranges in place of its sizes.
std::string label_of(const tuning::Problem& asked, std::string label, const Extents& least,
                     const Extents& most) {
  for (const auto& [index, size] : asked.dims) {
    const std::string word = fmt::format(" {}={}", index, size.least);
    label.replace(label.find(word), word.size(),
                  fmt::format(" {}={}", index, spell(size.least, size.most)));
  }
  std::vector<std::string> shape;
  for (std::size_t a = 0; a < least.size(); ++a) shape.push_back(spell(least[a], most[a]));
  return fmt::format("{}{}", fmt::join(shape, "x"), label.substr(format_shape(least).size()));
}

}  // namespace

bool has_ranges(const tuning::Problem& asked) {
  bool any = false;
  for_each_range(asked, [&](const auto&, const auto&) { any = true; });
  return any;
}

ShapeRange make_shape_range(Provider op, const tuning::Problem& asked) {
  ShapeRange shapes{std::move(op)};
  for_each_range(asked, [&](const tuning::Size& size, const std::string& what) {
    if (size.least > size.most) {
      fail("{0}: the range {1}..{2} is reversed; write {2}..{1}", what, size.least, size.most);
    }
    if (size.least < 1) {
      fail("{}: the range {}..{} must start at 1 or more", what, size.least, size.most);
    }
    shapes.ranges.push_back({size.least, size.most});
  });
  if (const std::string_view flag = asked.graph.empty() ? "--in" : "--graph";
      !asked.inputs.empty() || !asked.graph.empty()) {
    fail("{0} on generated data, so {1} does not apply; give the sizes with --shape and --dims{2}",
         shapes.ranges.empty() ? "--batch-invariant tunes" : "a range is tuned", flag,
         shapes.ranges.empty() ? "" : ", or use a list such as {32,64}");
  }
  shapes.request = [signature = shapes.op->signature(), asked](const Extents& sizes) {
    tuning::Problem one = asked;
    auto next = sizes.begin();
    for_each_range(one, [&](tuning::Size& size, const auto&) { size = *next++; });
    GivenInputs none;
    return read_request(signature, one, {}, Missing::generated, none);
  };

  const Problem least = least_problem(shapes);
  check_sizes(shapes);
  const Layout most = shapes.request(ends_of(shapes, &SizeRange::most))
                          .layouts.at(shapes.op->signature().tensors.front().name);
  if (!asked.strides.empty()) check_strides(least.tensors.front().layout, most);
  shapes.label = label_of(asked, least.label, least.tensors.front().layout.shape, most.shape);
  return shapes;
}

Problem least_problem(const ShapeRange& shapes) {
  const auto at = [&](auto end) {
    return warpfold::bind(shapes.op->signature(), shapes.request(ends_of(shapes, end)));
  };
  try {
    return at(&SizeRange::least);
  } catch (const InputError& error) {
    at(&SizeRange::most);  // If this end fails too, the range is not to blame.
    fail("at the start of each range, {}", error.what());
  }
}

}  // namespace warpfold

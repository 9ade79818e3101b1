// Flags, one to a line: the shape, axes, strides, dims, types and a config.

#include "api/notation.hpp"

#include "fuzz/target.hpp"
#include "problem/text.hpp"
#include "schedule/schedule_space.hpp"

namespace warpfold::fuzz {

void take(std::string_view input) {
  std::vector<std::string_view> lines = split(input, "\n");
  lines.resize(6);
  tuning::Problem asked;
  accepts([&] { parse_dtypes(lines[4], "types", asked); });
  accepts([&] {
    const auto dims = parse_dims({std::string(lines[3])}, "dims");
    require(combine(asked, parse_shapes(lines[0], "shape"), dims, "f").size() <= kMostCombinations);
  });
  accepts([&] {
    const KnobValues values = parse_values(schedule_knobs(), lines[5]);
    require(parse_values(schedule_knobs(), format_values(schedule_knobs(), values)) == values);
  });

  static const Operator op = load_operator("softmax");
  static const std::array targets = {find_target("cpu:avx2"), find_target("nvptx:sm_90")};
  ProblemRequest request{.dtype = static_cast<DType>(asked.dtype.value_or(tuning::DType::f32))};
  Layout& x = request.layouts["x"] = contiguous(request.dtype, parse_extents(lines[0], "shape"));
  if (!lines[1].empty()) request.axes = parse_axes(lines[1], "axes");
  if (!lines[2].empty()) x.strides = parse_extents(lines[2], "strides");
  const Problem problem = warpfold::bind(op.signature, request);
  require(problem.bytes() >= 0 && problem.tensors[0].layout.bytes() >= 0);
  if (lines[5].empty()) return;
  parse_settings(schedule_knobs(), lines[5]);  // Most fail here, and making a space is slow.
  const ScheduleSpace space(op, problem, targets[input.size() % 2]);
  require(!space.refusal(space.complete(lines[5])));
}

}  // namespace warpfold::fuzz

#include "lowering/draws.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "lowering/formulas.hpp"
#include "schedule/family.hpp"

namespace warpfold::testing {
namespace {

// Beside the built-ins, the parts of the language that those leave out.
const std::vector<Operator>& operators() {
  static const std::vector<Operator> all = [] {
    std::vector<Operator> made;
    for (const std::string& name : builtin_operators()) made.push_back(load_operator(name));
    const auto add = [&](std::string_view name, std::string_view inputs, std::string_view outputs,
                         std::string_view compute, std::string_view more = "") {
      made.push_back(make_operator(
          fmt::format("name = '{}'\naxis = 'n'\nscalars = {{ scale = 0.75, limit = 5 "
                      "}}\ninputs = ['x[m, n]'{}]\noutputs = [{}]\ncompute = [{}]\n{}",
                      name, inputs, outputs, compute, more)));
    };
    add("sum_and_prod", "", "'s[m]', 'p[m]'",
        "'s[m] = sum(n: x[m, n])', 'p[m] = prod(n: x[m, n])'");
    add("blend", ", 'z[m, n]'", "'y[m, n]'", "'y[m, n] = max(x[m, n], z[m, n]) - abs(z[m, n])'");
    add("curves", "", "'y[m, n]', 'z[m, n]'",
        "'y[m, n] = tanh(x[m, n]) + exp(x[m, n] * scale)', 'z[m, n] = log(x[m, n]) * sqrt(x[m, "
        "n])'");
    add("masked", ", 'mask[m, n]: bool'", "'y[m, n]', 'lse[m]'",
        "'v[m, n] = select(mask[m, n] && n <= m + limit, x[m, n] * scale, -inf)', 'peak[m] = "
        "max(n: v[m, n])',"
        "'total[m] = sum(n: exp(v[m, n] - peak[m]))', 'y[m, n] = exp(v[m, n] - peak[m]) / "
        "total[m]', 'lse[m] = peak[m] + log(total[m])'");
    add("spread", ", 'gain[m]'", "'y[m]', 'at[m]'",
        "'c[m] = mean(n: x[m, n])', 'y[m] = gain[m] * sum(n: (x[m, n] - c[m]) * (x[m, n] - c[m])) "
        "/ size(n)', 'at[m] = argmin(n: x[m, n])'");
    add("shares", "", "'y[m, n]', 'above[m, n]: bool'",
        "'y[m, n] = x[m, n] / max(n: abs(x[m, n]))', 'above[m, n] = x[m, n] > min(n: x[m, n])'");
    add("centred_twice", "", "'y[m, n]', 'top[n]', 'whole[]'",
        "'y[m, n] = x[m, n] - max(n: x[m, n]) - min(m: x[m, n])', 'top[n] = argmax(m: x[m, n])', "
        "'whole[] = sum(m: max(n: x[m, n]))'");
    add("shuffled", ", 'order[n]: index(n)', 'use[m, n]: bool'", "'y[m, n]', 'z[m]'",
        "'y[m, n] = select(use[m, n], x[m, order[n]], x[m, n + 1]) - max(n: x[m, n - 1])', 'z[m] = "
        "x[m, argmin(n: x[m, n])]'");
    add("quantised", "", "'q[m, n]: i8', 'f[m, n]: f8e4m3', 'peak[m]: f32'",
        "'peak[m] = max(n: abs(x[m, n]))', 'q[m, n] = cast(x[m, n] / (peak[m] / 127), i8)', "
        "'f[m, n] = x[m, n] * (448 / peak[m])'");
    add("codebook", ", 'q[m, n]: u8', 'table[k]: f8e5m2'", "'y[m]: f32'",
        "'y[m] = sum(n: x[m, n // 2] * table[q[m, n] >> 4 * (n % 2) & 7])'");
    add("first_largest", "", "'y[m]', 'at[m]'",
        "'y[m], at[m] = best(n: select(x[m, n] == x[m, n], x[m, n], 0), n)'",
        "[reducers.best]\ntuple = ['value', 'at: i64']\nidentity = [-inf, 1000000]\n"
        "combine = ['value = max(a.value, b.value)', 'at = select(a.value == b.value, min(a.at, "
        "b.at), select(a.value < b.value, b.at, a.at))']");
    made.push_back(
        make_operator("name = 'segment_norm'\ninputs = ['offsets[i + 1]: offsets(e)', "
                      "'x[e]']\noutputs = ['y[e]', 'c[i]']\nempty = -1\n"
                      "compute = ['c[i] = mean(e in offsets[i]: x[e])', 'v[i] = mean(e in "
                      "offsets[i]: (x[e] - c[i]) * (x[e] - c[i]))',"
                      "'y[e in offsets[i]] = (x[e] - c[i]) * rsqrt(v[i] + 1)']"));
    return made;
  }();
  return all;
}

Extents draw_shape(Random& random) {
  Extents shape(pick(random, {1, 2, 2, 2, 2, 3, 3, 4}));
  std::int64_t room = pick(random, {300, 3000, 3000, 20000});
  for (std::int64_t& size : shape) {
    const std::int64_t round = std::int64_t{1} << random.below(12);
    size = random.below(2) == 0 ? round + pick(random, {-1, 0, 0, 1})
                                : 1 + static_cast<std::int64_t>(random.below(2 * round));
    if (size == 0 && random.below(4) != 0) size = 1;
    if (shape.size() == 1 && random.below(4) == 0) size *= 16;
    size = std::min(size, room);
    room = std::max<std::int64_t>(room / std::max<std::int64_t>(size, 1), 2);
  }
  random.shuffle(shape);
  return shape;
}

ProblemRequest draw_request(Random& random, const Operator& op, const Extents& shape) {
  ProblemRequest request{.dtype = pick(random, {DType::f32, DType::f32, DType::f32, DType::f16,
                                                DType::bf16, DType::f64, DType::i32, DType::i64})};
  if (random.below(5) == 0)
    request.dtype = pick(random, {DType::i8, DType::u8, DType::f8e4m3, DType::f8e5m2});
  const std::vector<TensorDeclaration>& tensors = op.signature.tensors;
  for (const TensorDeclaration& tensor : tensors) {
    if (tensor.role != TensorDeclaration::Role::data) {
      request.dtypes[tensor.name] = pick(random, {DType::i32, DType::i64});
      if (&tensor == &tensors.front())
        request.layouts[tensor.name] = contiguous(request.dtypes[tensor.name], shape);
    } else if (tensor.fallback && random.below(3) == 0) {
      request.omitted.insert(tensor.name);
    } else if (tensor.fallback && is_half(request.dtype) && random.below(2) == 0) {
      request.dtypes[tensor.name] = DType::f32;
    } else if (!tensor.output && tensor.indices == tensors.front().indices) {
      request.layouts[tensor.name] =
          draw_layout(random, tensor.dtype.value_or(request.dtype), shape);
    }
  }
  for (int index = 0; index < std::ssize(op.signature.indices); ++index) {
    const std::string& name = op.signature.indices[index];
    if (op.signature.fixed_size(index) > 0) continue;
    // The shape gives the size of a split axis's last free part.
    if (contains(tensors.front().joined, index + 1) && op.signature.fixed_size(index + 1) == 0)
      request.dims[name] = pick(random, {1, 2, 3, 4});
    if (contains(tensors.front().index_set(), index)) continue;
    const bool edges =
        tensors.front().role == TensorDeclaration::Role::offsets && tensors.front().target == index;
    request.dims[name] =
        edges ? pick(random, {0, 1, 50, 300, 1500}) : pick(random, {1, 1, 2, 7, 8, 33});
  }
  request.batch_invariant = random.below(10) == 0;
  if (op.signature.axis && random.below(2) == 0) {
    request.axes.emplace();
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (random.below(2) == 0) request.axes->push_back(axis);
    }
  }
  for (const std::string& index : op.signature.indices) {
    if (random.below(5) == 0) request.dynamic.insert(index);
  }
  return request;
}

// For a stage with the knob `family`. It prefers the family that is not the row-wise one.
KnobValues draw_family_schedule(const Space& space, bool gpu, Random& random) {
  const std::vector<Knob>& knobs = space.knobs();
  for (int tries = random.below(3) == 0 ? 0 : 20000; tries > 0; --tries) {
    KnobValues values = {space.domain(0).back()};
    std::int64_t unrolled = 1;  // Small enough to compile and emulate in a moment.
    for (std::size_t k = 1; k < knobs.size(); ++k) {
      const std::vector<int>& domain = space.domain(k);
      const std::size_t place =
          std::min(random.below(domain.size()), random.below(domain.size() + 2));
      values.push_back(knobs[k].exists_in(values) ? domain[place] : knobs[k].least);
      const std::string& name = knobs[k].name;
      if (name.starts_with("tile") || name == "unroll" || name == "vector")
        unrolled *= values.back();
      if (name.starts_with("block_") && knobs[k].exists_in(values) && random.below(4) == 0)
        values.back() = name == "block_k" ? pick(random, {8, 24, 64}) : 3;
    }
    if (unrolled <= (gpu ? 48 : 128) && !space.refusal(values)) return values;
  }
  return space.configs()[random.below(2) == 0 ? space.default_config()
                                              : random.below(space.configs().size())];
}

KnobValues draw_schedule(const Space& space, const StageProfile& profile, Random& random) {
  for (int tries = random.below(2) == 0 ? 0 : 20000; tries > 0; --tries) {
    KnobValues values;
    for (const std::vector<int>& domain : space.definition().domains)
      values.push_back(domain[random.below(domain.size())]);
    Schedule schedule = to_schedule(values);
    const Target& target = profile.target;
    if (schedule.reduce == Reduce::thread) schedule.group = 1;
    if (schedule.reduce == Reduce::warp) schedule.group = target.warp;
    schedule.splits = schedule.reduce < Reduce::cluster ? 1 : pick(random, {2, 2, 3, 4, 8, 16, 21});
    if (random.below(4) == 0) schedule.rows = pick(random, {3, 6, 24});
    if (random.below(4) == 0) schedule.rows_per_thread = 3;
    if (random.below(4) == 0) schedule.unroll = 3;
    // Small enough to compile and emulate in a moment.
    const Geometry geometry{profile, schedule};
    const std::int64_t steps =
        geometry.keep() == Keep::registers ? geometry.steps_per_thread() : schedule.unroll;
    if (!space.refusal(to_values(schedule)) &&
        steps * schedule.rows_per_thread * (target.is_gpu() ? schedule.vector : 2) <= 48 &&
        geometry.blocks() * geometry.threads() <= 40000) {
      return to_values(schedule);
    }
  }
  return space.configs()[random.below(space.configs().size())];
}

KnobValues draw_scan_schedule(const Space& space, const ScanProfile& profile, Random& random) {
  for (int tries = random.below(4) == 0 ? 0 : 20000; tries > 0; --tries) {
    KnobValues values;
    for (const std::vector<int>& domain : space.definition().domains)
      values.push_back(domain[random.below(domain.size())]);
    const auto knob = [&](const char* name) -> int& {
      return values[find_knob(space.knobs(), name)];
    };
    knob("splits") = pick(random, {1, 1, 1, 2, 3, 4, 21});
    if (random.below(4) == 0) knob("rows") = pick(random, {3, 6, 24});
    if (random.below(4) == 0) knob("unroll") = 3;
    // Small enough to compile and emulate in a moment.
    const ScanGeometry g{profile,
                         decode_schedule<ScanSchedule>({values.begin() + 1, values.end()})};
    if (!space.refusal(values) && knob("unroll") * knob("vector") <= 32 &&
        g.row_blocks() * knob("splits") * g.threads() <= 20000) {
      return values;
    }
  }
  return space.configs()[space.default_config()];
}

// Absent if the problem is not one for the operator, or is too large for a quick check.
std::optional<Problem> draw_problem(Random& random, const Operator& op, Extents shape) {
  std::int64_t block = 1;
  for (const int index : op.signature.tensors.front().indices)
    block *= std::max<std::int64_t>(op.signature.fixed_size(index), 1);
  shape.back() = round_up(shape.back(), block);
  try {
    Problem problem = make_problem(op, shape, draw_request(random, op, shape));
    problem.any_layout = random.below(10) == 0;
    infer_types(op, problem);
    if (largest_offset(problem) <= 200000) return problem;
  } catch (const InputError&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

Layout draw_layout(Random& random, DType dtype, const Extents& shape) {
  Layout layout = contiguous(dtype, shape);
  if (random.below(5) == 0) layout.alignment = size_of(dtype) << random.below(3);
  if (random.below(2) == 0) return layout;
  std::vector<std::size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (random.below(2) == 0) random.shuffle(order);
  std::int64_t stride = pick(random, {1, 1, 1, 2});
  for (const std::size_t axis : order) {
    layout.strides[axis] = stride * pick(random, {1, 1, 1, 1, 1, 1, -1, 0});
    stride *= std::max<std::int64_t>(
        pick(random, {shape[axis], shape[axis] + 1, round_up(shape[axis], 8)}), 1);
  }
  return layout;
}

Config draw_config(const OperatorSpace& space, Random& random) {
  Config config;
  for (const Space& stage : space.stages()) {
    if (const Stage& own = space.stage(config.size()); own.rows.scan_depth > 0) {
      config.push_back(draw_scan_schedule(stage, {own, space.target()}, random));
      continue;
    }
    config.push_back(
        stage.knobs().front().name == "family"
            ? draw_family_schedule(stage, space.target().is_gpu(), random)
            : draw_schedule(stage, {space.stage(config.size()), space.target()}, random));
  }
  return config;
}

namespace {

std::string check_drawn_operator(const Rig& rig, std::uint64_t seed, Operator (*draw)(Random&)) {
  Random random(seed);
  // So that the grid-stride loop of `waves` turns more than once on a small problem.
  Target target = rig.target;
  if (target.is_gpu() && random.below(2) == 0) {
    target.units = 1;
    target.threads_per_unit = target.max_threads;
  }
  // So that a small problem of symbolic sizes streams its stores too.
  if (!target.is_gpu() && seed % 2 == 0) target.cache_bytes = 1 << 10;
  const Operator op = draw(random);
  Extents shape;
  Random again = random;
  std::optional<Problem> problem;
  while (!problem) {
    shape = draw_shape(random);
    again = random;
    problem = draw_problem(random, op, shape);
  }

  std::string title = fmt::format("{} {}", op.signature.name, problem->label);
  try {
    const OperatorSpace space(op, *problem, target);
    const Config config = draw_config(space, random);
    title += ": " + space.format(config);
    ir::Program program = lower(space, config);
    // So that the CPU's threads take one range of blocks, or two, or many.
    for (Launch& launch : program.plan.launches)
      launch.work = {{.multiplier = std::int64_t{1} << 16 * (seed % 3)}};
    std::string fault = rig.fault(program, make_formula_oracle(op, *problem, seed));
    if (!fault.empty() || std::ranges::count(shape, 0) > 0) return fault;

    // The same binary must be right for any other problem that its guard lets in.
    std::int64_t& size = shape[random.below(shape.size())];
    size = std::max<std::int64_t>(pick(random, {size - 1, size + 1, size / 2, size / 9, size + 37}),
                                  2);
    const std::optional<Problem> other = draw_problem(again, op, shape);
    if (other && !program.plan.refusal(*other))
      fault = rig.fault(program, make_formula_oracle(op, *other, seed));
    return fault.empty() ? fault : fmt::format("{}, when run on {}", fault, other->label);
  } catch (const std::exception& error) {
    return fmt::format("{} on {}: {}", title, target.spelling(), error.what());
  }
}

}  // namespace

std::string check_draw(const Rig& rig, std::uint64_t seed) {
  return check_drawn_operator(rig, seed, [](Random& random) {
    return random.below(4) == 0 ? make_operator(draw_operator_file(random))
                                : operators()[random.below(operators().size())];
  });
}

std::string check_scan_draw(const Rig& rig, std::uint64_t seed) {
  return check_drawn_operator(rig, seed,
                              [](Random& random) { return make_operator(draw_scan_file(random)); });
}

std::string check_subscript_draw(const Rig& rig, std::uint64_t seed) {
  return check_drawn_operator(
      rig, seed, [](Random& random) { return make_operator(draw_subscript_file(random)); });
}

}  // namespace warpfold::testing

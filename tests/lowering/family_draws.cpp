#include <fmt/core.h>

#include "base/error.hpp"
#include "lowering/draws.hpp"
#include "lowering/family_operators.hpp"

namespace warpfold::testing {
namespace {

constexpr std::int64_t kMostFamilyPoints = 120000;

const std::vector<Operator>& family_operators() {
  static const std::vector<Operator> all = [] {
    std::vector<Operator> made = tiled_operators();
    std::ranges::move(nested_operators(), std::back_inserter(made));
    return made;
  }();
  return all;
}

std::int64_t draw_size(Random& random) {
  return random.below(2) == 0
             ? pick(random, {1, 2, 3, 4, 5, 7, 8})
             : pick(random, {12, 16, 17, 24, 32, 33, 64, 70, 128, 300, 1024, 1100});
}

// The same `random` gives the same types, layouts and symbolic sizes for any `sizes`.
std::optional<Problem> bind_sizes(Random random, const Operator& op, const Extents& sizes) try {
  const Signature& signature = op.signature;
  ProblemRequest request{
      .dtype = pick(random, {DType::f32, DType::f32, DType::f32, DType::f32, DType::f16,
                             DType::bf16, DType::bf16, DType::f64, DType::i32})};
  const std::uint64_t dynamic =
      pick<std::uint64_t>(random, {0, 0, random.next(), ~std::uint64_t{0}});
  for (int i = 0; i < std::ssize(sizes); ++i) {
    request.dims[signature.indices[i]] = sizes[i];
    if (contains(static_cast<IndexSet>(dynamic), i)) request.dynamic.insert(signature.indices[i]);
  }
  const bool has_views = random.below(3) == 0;
  for (const TensorDeclaration& tensor : signature.tensors) {
    Extents shape;
    for (const int index : tensor.indices) {
      if (!contains(tensor.joined, index)) shape.push_back(1);
      shape.back() *= sizes[index];
    }
    const DType dtype = tensor.default_dtype(request.dtype);
    if (tensor.fallback && random.below(3) == 0) {
      request.omitted.insert(tensor.name);
    } else {
      request.layouts[tensor.name] = has_views && random.below(2) == 0
                                         ? draw_layout(random, dtype, shape)
                                         : contiguous(dtype, shape);
    }
  }
  Problem problem = bind(signature, request);
  infer_types(op, problem);
  if (largest_offset(problem) > kMostFamilyPoints) return std::nullopt;
  return problem;
} catch (const InputError&) {
  return std::nullopt;
}

bool is_slow_to_emulate(const ir::Program& program, const Problem& problem) {
  constexpr std::int64_t kMostThreadValues = 3'000'000;
  std::int64_t values = 0;
  for (std::size_t k = 0; k < program.kernels.size(); ++k) {
    const Launch& launch = program.plan.launches[k];
    if (launch.threads > 1)
      values +=
          launch.blocks.evaluate(problem) * launch.threads * std::ssize(program.kernels[k].types);
  }
  return values > kMostThreadValues;
}

}  // namespace

std::string check_family_draw(const Rig& rig, std::uint64_t seed) {
  Random random(seed);
  const Operator& op = family_operators()[random.below(family_operators().size())];
  Extents sizes(op.signature.indices.size());
  Random details = random;
  std::optional<Problem> problem;
  while (!problem) {
    for (int i = 0; i < std::ssize(sizes); ++i)
      sizes[i] = op.signature.fixed_size(i) > 0 ? op.signature.fixed_size(i) : draw_size(random);
    details = Random(random.next());
    problem = bind_sizes(details, op, sizes);
  }
  // So that a block's loop over the grid turns more than once on a small problem.
  Target target = rig.target;
  if (target.is_gpu() && random.below(4) == 0) target.max_blocks = 256;

  const std::string subject = fmt::format("{} {}", op.signature.name, problem->label);
  std::string title = subject;
  try {
    const OperatorSpace space(op, *problem, target);
    ir::Program program;
    for (int tries = 0; tries == 0 || (tries < 8 && is_slow_to_emulate(program, *problem));
         ++tries) {
      const Config config = draw_config(space, random);
      title = subject + ": " + space.format(config);
      program = lower(space, config);
    }
    std::string fault = rig.fault(program, make_formula_oracle(op, *problem, seed));
    if (!fault.empty()) return fault;

    // The same binary must be right for any other problem that its guard lets in.
    for (const Dim& dim : problem->dims)
      sizes[dim.index] = dim.dynamic ? draw_size(random) : sizes[dim.index];
    const std::optional<Problem> other = bind_sizes(details, op, sizes);
    if (other && other->key() != problem->key() && !program.plan.refusal(*other))
      fault = rig.fault(program, make_formula_oracle(op, *other, seed));
    return fault.empty() ? fault : fmt::format("{}, when run on {}", fault, other->label);
  } catch (const std::exception& error) {
    return fmt::format("{} on {}: {}", title, target.spelling(), error.what());
  }
}

}  // namespace warpfold::testing

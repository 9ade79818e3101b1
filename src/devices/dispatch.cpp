#include "devices/dispatch.hpp"

#include <bit>

#include "base/numbers.hpp"

namespace warpfold {
namespace {

template <typename Number>
Argument number_as(DType dtype, Number value) {
  switch (dtype) {
    case DType::i32: return static_cast<std::int32_t>(value);
    case DType::i64: return static_cast<std::int64_t>(value);
    case DType::f32: return static_cast<float>(value);
    case DType::f64: return static_cast<double>(value);
    default: throw std::logic_error("a kernel parameter is narrower than 32 bits");
  }
}

Argument from_bits(DType dtype, std::uint64_t bits) {
  if (dtype == DType::f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (dtype == DType::f64) return std::bit_cast<double>(bits);
  return number_as(dtype, bits);
}

}  // namespace

std::int64_t leading_bytes(const Layout& layout) {
  const std::int64_t before = layout.bytes_before();
  if (layout.alignment >= kFullAlignment) return round_up(before, kBufferAlignment) - before;
  return round_up(before + layout.alignment, 2 * layout.alignment) - layout.alignment - before;
}

std::vector<Dispatch> make_dispatches(const Plan& plan, const Problem& problem,
                                      std::span<const Pointer> origins, Pointer scratch) {
  const auto argument = [&](const Parameter& parameter) -> Argument {
    const auto [kind, item, dim, dtype, offset] = parameter;
    switch (kind) {
      case Parameter::Kind::tensor:
        return Pointer{origins[item].buffer, origins[item].offset,
                       static_cast<std::size_t>(problem.tensors[item].layout.bytes())};
      case Parameter::Kind::constant: return from_bits(dtype, plan.constants[item]);
      case Parameter::Kind::scratch:
        return Pointer{scratch.buffer, scratch.offset + plan.scratch_offset(problem, item)};
      case Parameter::Kind::size: return number_as(dtype, problem.dims[dim].size);
      case Parameter::Kind::stride: return number_as(dtype, problem.tensors[item].strides[dim]);
      case Parameter::Kind::scalar: break;
    }
    return number_as(dtype, problem.scalars[item]);
  };
  std::vector<Argument> arguments;
  for (const Parameter& parameter : plan.parameters) arguments.push_back(argument(parameter));

  std::vector<Dispatch> dispatches;
  for (const Launch& launch : plan.launches) {
    if (const std::int64_t blocks = launch.blocks.evaluate(problem); blocks > 0) {
      dispatches.push_back({launch.kernel, blocks, launch.threads, launch.cluster,
                            launch.shared_bytes, arguments, sharing_of(launch, problem),
                            launch.form});
    }
  }
  return dispatches;
}

}  // namespace warpfold

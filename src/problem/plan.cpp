#include "problem/plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/numbers.hpp"

namespace warpfold {

std::int64_t CountFormula::evaluate(const Problem& problem) const {
  std::int64_t count = 1;
  for (const Factor& factor : factors) {
    count *= ceil_div(problem.dims[factor.dim].size, factor.step);
  }
  count = ceil_div(count, per_block) * multiplier;
  return cap > 0 ? std::min(count, cap) : count;
}

std::optional<std::string> Plan::refusal(const Problem& problem) const {
  if (!std::ranges::equal(problem.dims, guard.sizes, {}, &Dim::index, &Guard::Size::index) ||
      problem.tensors.size() != guard.tensors.size()) {
    return "the problem's axes do not merge as the plan's do";
  }
  for (std::size_t d = 0; d < guard.sizes.size(); ++d) {
    const Guard::Size& allowed = guard.sizes[d];
    if (problem.dims[d].size < allowed.least || problem.dims[d].size > allowed.most) {
      return fmt::format("size {} is outside the plan's {}..{}", problem.dims[d].size,
                         allowed.least, allowed.most);
    }
  }
  for (std::size_t t = 0; t < guard.tensors.size(); ++t) {
    const Guard::Operand& wanted = guard.tensors[t];
    const BoundTensor& tensor = problem.tensors[t];
    if (tensor.present != wanted.present) {
      return fmt::format("tensor {} must be {}", t, wanted.present ? "given" : "left out");
    }
    if (!tensor.present) continue;
    if (tensor.layout.dtype != wanted.dtype) {
      return fmt::format("tensor {} must be {}", t, name(wanted.dtype));
    }
    if (tensor.layout.alignment < wanted.alignment) {
      return fmt::format("tensor {} must be aligned to {} bytes", t, wanted.alignment);
    }
    for (std::size_t d = 0; d < wanted.strides.size(); ++d) {
      std::int64_t stride = wanted.strides[d].value;
      if (const auto p = wanted.strides[d].parameter) {
        stride = problem.tensors[parameters[*p].item].strides[parameters[*p].dim];
      }
      if (const std::int64_t multiple = wanted.strides[d].multiple;
          multiple > 1 && stride % multiple != 0) {
        return fmt::format("tensor {} has stride {} where the plan needs a multiple of {}", t,
                           stride, multiple);
      }
      if (tensor.strides[d] != stride) {
        return fmt::format("tensor {} has stride {} where the plan needs {}", t, tensor.strides[d],
                           stride);
      }
    }
  }
  if (largest_offset(problem) > guard.most_elements) return "the plan's offsets are too narrow";
  return std::nullopt;
}

std::int64_t Plan::scratch_offset(const Problem& problem, std::size_t buffer) const {
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < buffer; ++i) {
    offset += round_up(scratch[i].evaluate(problem), kFullAlignment);
  }
  return offset;
}

Sharing sharing_of(const Launch& launch, const Problem& problem) {
  constexpr std::int64_t kLeastShared = 1 << 15;
  constexpr std::int64_t kLeastOnDemand = 1 << 19;
  std::int64_t work = launch.work.empty() ? largest_offset(problem) : 0;
  for (const CountFormula& part : launch.work) work += part.evaluate(problem);
  return work < kLeastShared     ? Sharing::none
         : work < kLeastOnDemand ? Sharing::evenly
                                 : Sharing::on_demand;
}

std::int64_t largest_offset(const Problem& problem) {
  std::int64_t largest = 1;
  for (const Extents& shape : problem.nest_shapes()) {
    std::int64_t points = 1;
    for (const std::int64_t size : shape) points *= std::max<std::int64_t>(size, 1);
    largest = std::max(largest, points);
  }
  for (const BoundTensor& tensor : problem.tensors) {
    if (tensor.present) {
      largest = std::max(largest, tensor.layout.bytes() / size_of(tensor.layout.dtype));
    }
  }
  return largest;
}

}  // namespace warpfold

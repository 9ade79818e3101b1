// Operator files, through to the space of a small problem.

#include "fuzz/target.hpp"
#include "schedule/schedule_space.hpp"

namespace warpfold::fuzz {

void take(std::string_view input) {
  const Operator op = parse_operator(input, "f");
  require(parse_operator("# A comment\n" + op.source.substr(input.starts_with("\xef") ? 3 : 0), "g")
              .meaning() == op.meaning());

  const TensorDeclaration& first = op.signature.tensors.front();
  const bool has_offsets = first.role == TensorDeclaration::Role::offsets;
  ProblemRequest request;
  request.layouts[first.name] = contiguous(first.dtype.value_or(DType::f32),
                                           Extents(first.indices.size(), has_offsets ? 3 : 2));
  for (int i = 0; i < std::ssize(op.signature.indices); ++i) {
    if (!contains(first.index_set(), i)) request.dims[op.signature.indices[i]] = 2;
  }
  static const Target target = find_target("cpu:avx2");
  const ScheduleSpace space(op, warpfold::bind(op.signature, request), target);
  require(!space.refusal(space.default_config()));
}

}  // namespace warpfold::fuzz

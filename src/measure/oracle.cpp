#include "measure/oracle.hpp"

#include <algorithm>

#include "measure/inputs.hpp"

namespace warpfold {
namespace {

// A select, a gather or a segment may leave an input unread.
std::int64_t count_certain_bytes(const Operator& op, Problem problem) {
  const bool may_skip = std::ranges::any_of(op.nodes, [](const Node& node) {
    return node.operation == Operation::select || node.segment || !node.gathered.empty();
  });
  std::int64_t spanned = 0;  // Less than the elements take, where strides overlap.
  for (int t = 0; t < std::ssize(problem.tensors); ++t) {
    BoundTensor& tensor = problem.tensors[t];
    const bool is_read = !may_skip && std::ranges::any_of(op.nodes, [&](const Node& node) {
      return node.operation == Operation::load && node.item == t;
    });
    tensor.present = tensor.present && (tensor.output || is_read);
    if (tensor.present) spanned += tensor.layout.bytes();
  }
  return std::min(spanned, problem.bytes());
}

}  // namespace

Oracle make_formula_oracle(const Operator& op, const Problem& problem, std::uint64_t seed,
                           GivenInputs given) {
  return {op.signature,
          problem,
          edge_rounds(op.signature, problem, given),
          [op, problem, seed, given = std::move(given)](int round) {
            return edge_inputs(op, problem, seed, round, given);
          },
          [op, problem](std::span<const Tensor> inputs, const BoundsSink& sink) {
            stream_reference(op, problem, inputs, sink);
          },
          count_certain_bytes(op, problem)};
}

}  // namespace warpfold

#include "lowering/nan_flow.hpp"

#include <algorithm>

namespace warpfold::lowering {
namespace {

// What becomes of a value in a row that has a NaN, if the maximum ignores that NaN.
enum class NanEffect { right, nan, wrong };

bool spreads_nan(Operation operation) {
  // pow(1, NaN) and pow(NaN, 0) are 1.
  return operation == Operation::cast || (is_arithmetic(operation) && operation != Operation::pow);
}

}  // namespace

bool may_ignore_nan(const Stage& stage, NodeId peak) {
  const auto pair = std::ranges::find(stage.pairs, peak, &OnlinePair::first);
  if (pair == stage.pairs.end() || pair->form != OnlinePair::Form::exponentials) return false;

  std::vector<NanEffect> effects;
  for (const Node& node : stage.op.nodes) {
    const auto id = static_cast<NodeId>(effects.size());
    const auto takes = [&](NanEffect effect) {
      return std::ranges::any_of(node.operands,
                                 [&](NodeId each) { return effects[each] == effect; });
    };
    const bool spreads = spreads_nan(node.operation) && is_float(stage.types[id].result) &&
                         (node.operation != Operation::cast || is_float(node.dtype));
    effects.push_back(id == pair->second || (spreads && takes(NanEffect::nan)) ? NanEffect::nan
                      : id == peak || takes(NanEffect::wrong)                  ? NanEffect::wrong
                                                                               : NanEffect::right);
  }
  return std::ranges::none_of(stage.op.outputs, [&](const Output& output) {
    return effects[output.value] == NanEffect::wrong;
  });
}

}  // namespace warpfold::lowering

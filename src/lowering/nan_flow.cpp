#include "lowering/nan_flow.hpp"

#include <algorithm>

namespace warpfold::lowering {
namespace {

// What becomes of a value in a row that has a NaN, if the maximum ignores that NaN.
enum class Fate { right, nan, wrong };

bool spreads_nan(Operation operation) {
  return operation == Operation::negate ||
         (operation >= Operation::abs && operation <= Operation::max);
}

}  // namespace

bool may_ignore_nan(const Stage& stage, NodeId peak) {
  const auto pair = std::ranges::find(stage.pairs, peak, &OnlinePair::first);
  if (pair == stage.pairs.end() || pair->form != OnlinePair::Form::exponentials) return false;

  std::vector<Fate> fates;
  for (const Node& node : stage.op.nodes) {
    const auto id = static_cast<NodeId>(fates.size());
    const auto takes = [&](Fate fate) {
      return std::ranges::any_of(node.operands, [&](NodeId each) { return fates[each] == fate; });
    };
    const bool spreads = spreads_nan(node.operation) && is_float(stage.types[id].result) &&
                         (node.operation != Operation::cast || is_float(node.dtype));
    fates.push_back(id == pair->second || (spreads && takes(Fate::nan)) ? Fate::nan
                    : id == peak || takes(Fate::wrong)                  ? Fate::wrong
                                                                        : Fate::right);
  }
  return std::ranges::none_of(
      stage.op.outputs, [&](const Output& output) { return fates[output.value] == Fate::wrong; });
}

}  // namespace warpfold::lowering

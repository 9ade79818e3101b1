#include "lowering/rowwise/approximate_exp.hpp"

#include <algorithm>
#include <span>

namespace warpfold::lowering {
namespace {

// Whether operand `k` reaches the node's result with no growth in its error.
bool passes_through(const Stage& stage, const Node& node, std::size_t k) {
  if (node.operation == Operation::select) return k > 0;
  return node.operation == Operation::divide && k == 0 &&
         stage.sums_exponentials(node.operands[1]) &&
         stage.op.nodes[node.operands[1]].reducer == Reducer::sum;
}

}  // namespace

std::vector<bool> find_approximate_exps(const Geometry& geometry, const Sweep& sweep) {
  const Stage& stage = geometry.profile.stage;
  const std::vector<Node>& nodes = stage.op.nodes;
  // A row in registers has each exp computed once, for all the sweeps.
  const std::span<const Sweep> users =
      geometry.keep() == Keep::registers ? std::span(geometry.sweeps()) : std::span(&sweep, 1);

  std::vector<bool> approximate(nodes.size(), true);
  for (const Sweep& user : users) {
    for (const Output& output : user.outputs) {
      if (!is_half(stage.problem.tensors[output.tensor].layout.dtype))
        approximate[output.value] = false;
    }
    for (const NodeId id : user.reductions) {
      if (stage.sums_exponentials(id)) continue;
      for (const NodeId operand : nodes[id].operands) approximate[operand] = false;
    }
    for (const OnlinePair& pair : user.pairs) approximate[nodes[pair.first].operands[0]] = false;
  }
  for (auto id = static_cast<NodeId>(nodes.size()); id-- > 0;) {
    const auto evaluates = [&](const Sweep& user) {
      return std::ranges::binary_search(user.nodes, id);
    };
    if (std::ranges::none_of(users, evaluates)) continue;
    for (std::size_t k = 0; k < nodes[id].operands.size(); ++k) {
      if (!approximate[id] || !passes_through(stage, nodes[id], k))
        approximate[nodes[id].operands[k]] = false;
    }
  }
  return approximate;
}

}  // namespace warpfold::lowering

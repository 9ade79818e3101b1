#include "operator/means.hpp"

#include <utility>

#include "operator/nodes.hpp"
#include "operator/typing.hpp"

namespace warpfold {
namespace {

// If the node is a product of the sizes of distinct indices, those indices. Otherwise none.
IndexSet sized_indices(const Operator& op, NodeId id) {
  const Node& node = op.nodes[id];
  if (node.operation == Operation::size) return only(node.item);
  if (node.operation != Operation::multiply) return 0;
  const IndexSet left = sized_indices(op, node.operands[0]);
  const IndexSet right = sized_indices(op, node.operands[1]);
  return left != 0 && right != 0 && (left & right) == 0 ? left | right : 0;
}

}  // namespace

Operator recognise_means(Operator op, const Problem& problem) {
  const std::vector<NodeType> types = infer_types(op, problem);
  for (NodeId id = 0; id < std::ssize(op.nodes); ++id) {
    Node& node = op.nodes[id];
    if (node.operation != Operation::divide) continue;
    const NodeId dividend = node.operands[0];
    Node mean = op.nodes[dividend];
    if (mean.operation != Operation::reduce || mean.reducer != Reducer::sum || mean.segment ||
        !is_float(types[dividend].result) || sized_indices(op, node.operands[1]) != mean.over) {
      continue;
    }
    mean.reducer = Reducer::mean;
    Node quotient = std::exchange(node, std::move(mean));
    if (!is_centre(op, id)) node = std::move(quotient);
  }
  drop_unused_nodes(op);
  return op;
}

}  // namespace warpfold

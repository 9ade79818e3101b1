#include "operator/contractions.hpp"

#include <algorithm>

#include "operator/nodes.hpp"
#include "operator/typing.hpp"

namespace warpfold {
namespace {

class SumMerger {
 public:
  SumMerger(Operator& op, const Problem& problem)
      : op_(op), types_(infer_types(op, problem)), uses_(op.nodes.size()) {
    for (const Node& node : op.nodes) {
      for (const NodeId operand : node.operands) ++uses_[operand];
    }
    for (const Output& output : op.outputs) ++uses_[output.value];
  }

  // Returns whether it merged a sum into this one.
  bool merge(NodeId id) {
    Node& outer = op_.nodes[id];
    if (!is_plain_sum(outer) || !is_float(types_[id].result)) return false;
    const std::vector<NodeId> path = find_inner_sum(outer.operands[0], id);
    if (path.empty()) return false;
    const Node inner = op_.nodes[path.front()];
    outer.over |= inner.over;
    std::ranges::replace(op_.nodes[path.size() > 1 ? path[1] : id].operands, path.front(),
                         inner.operands[0]);
    for (std::size_t k = 1; k < path.size(); ++k) op_.nodes[path[k]].free |= inner.over;
    if (path.size() == 2) scale_one_factor(path[1], inner.operands[0], path.front());
    return true;
  }

 private:
  static bool is_plain_sum(const Node& node) {
    return node.operation == Operation::reduce && node.reducer == Reducer::sum && !node.segment;
  }

  // The inner sum, and then the products that lead from it up to `id`.
  std::vector<NodeId> find_inner_sum(NodeId id, NodeId outer) const {
    const Node& node = op_.nodes[id];
    const IndexSet all = op_.nodes[outer].free | op_.nodes[outer].over;
    if (uses_[id] != 1 || node.free != all) return {};
    if (is_plain_sum(node)) return (node.over & all) == 0 ? std::vector{id} : std::vector<NodeId>{};
    if (node.operation != Operation::multiply || types_[id].result != types_[outer].result)
      return {};
    for (const NodeId operand : node.operands) {
      std::vector<NodeId> path = find_inner_sum(operand, outer);
      if (path.empty()) continue;
      path.push_back(id);
      return path;
    }
    return {};
  }

  // Turns f * (a * b) into (f * a) * b if `a` has all of f's indices, so that a tile scales each
  // `a` once. A product of integers is left whole, as it is exact. `spare` is a node that nothing
  // uses.
  void scale_one_factor(NodeId scaled, NodeId term, NodeId spare) {
    const Node product = op_.nodes[term];
    if (product.operation != Operation::multiply || types_[term].result != types_[scaled].result)
      return;
    std::vector<NodeId>& operands = op_.nodes[scaled].operands;
    const NodeId scale = operands[operands[0] == term ? 1 : 0];
    if (types_[scale].result != types_[scaled].result) return;
    for (const int k : {0, 1}) {
      const IndexSet free = op_.nodes[product.operands[k]].free;
      if ((op_.nodes[scale].free & ~free) != 0) continue;
      op_.nodes[spare] = {Operation::multiply, {scale, product.operands[k]}};
      op_.nodes[spare].free = free;
      operands = {spare, product.operands[1 - k]};
      // Operands come before their users.
      if (scale > spare) move_after(spare, scale);
      return;
    }
  }

  void move_after(NodeId moved, NodeId last) {
    std::rotate(op_.nodes.begin() + moved, op_.nodes.begin() + moved + 1,
                op_.nodes.begin() + last + 1);
    const auto renumber = [&](NodeId& id) {
      id = id == moved ? last : id > moved && id <= last ? id - 1 : id;
    };
    for (Node& node : op_.nodes) std::ranges::for_each(node.operands, renumber);
    for (Output& output : op_.outputs) renumber(output.value);
    for (Combination& each : op_.combinations) {
      for (auto* list : {&each.identity, &each.left, &each.right, &each.combined})
        std::ranges::for_each(*list, renumber);
    }
  }

  Operator& op_;
  std::vector<NodeType> types_;
  std::vector<int> uses_;
};

}  // namespace

Operator merge_nested_sums(Operator op, const Problem& problem) {
  for (bool merged = true; merged;) {
    merged = false;
    SumMerger merger(op, problem);
    for (NodeId id = 0; id < std::ssize(op.nodes) && !merged; ++id) merged = merger.merge(id);
    if (merged) drop_unused_nodes(op);
  }
  return op;
}

}  // namespace warpfold

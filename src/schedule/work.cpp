#include "schedule/work.hpp"

#include <algorithm>

namespace warpfold {

std::vector<NodeId> needed_nodes(const Operator& op, std::span<const NodeId> roots) {
  std::vector<bool> needed(op.nodes.size());
  for (const NodeId root : roots) needed[root] = true;
  std::vector<NodeId> nodes;
  for (auto id = static_cast<NodeId>(needed.size()); id-- > 0;) {
    if (!needed[id]) continue;
    nodes.push_back(id);
    if (op.nodes[id].operation == Operation::reduce) continue;
    for (const NodeId operand : op.nodes[id].operands) needed[operand] = true;
  }
  std::ranges::reverse(nodes);
  return nodes;
}

std::vector<NodeId> loads_among(const Stage& stage, std::span<const NodeId> nodes) {
  std::vector<NodeId> loads;
  std::ranges::copy_if(nodes, std::back_inserter(loads), [&](NodeId id) {
    const Node& node = stage.op.nodes[id];
    return node.operation == Operation::load && stage.problem.tensors[node.item].present;
  });
  return loads;
}

int loaded_bytes(const Stage& stage, NodeId load) {
  return size_of(stage.problem.tensors[stage.op.nodes[load].item].layout.dtype);
}

double loaded_volume(const Stage& stage, NodeId load) {
  return static_cast<double>(stage.problem.extent(stage.op.nodes[load].free)) *
         loaded_bytes(stage, load);
}

bool varies_along(const Stage& stage, NodeId node, int dim) {
  return contains(stage.op.nodes[node].free, stage.problem.dims[dim].index);
}

bool is_contiguous(const Stage& stage, NodeId load, int dim) {
  return varies_along(stage, load, dim) && stage.load_stride(stage.op.nodes[load], dim) == 1;
}

double count_instructions(const Stage& stage, NodeId id) {
  constexpr double kFunction = 14;
  constexpr double kDivision = 5;
  const Node& node = stage.op.nodes[id];
  if (node.operation == Operation::load) {
    const BoundTensor& tensor = stage.problem.tensors[node.item];
    const DType stored = tensor.layout.dtype;
    if (!tensor.present || stored == stage.types[id].result) return 0;
    return stored == DType::bf16 ? 2 : is_float(stored) && size_of(stored) == 1 ? 4 : 1;
  }
  if (node.operands.empty() || node.operation == Operation::reduce) return 0;
  const auto conversions = std::ranges::count_if(node.operands, [&](NodeId operand) {
    return stage.op.nodes[operand].free != 0 &&
           is_float(stage.types[operand].result) != is_float(stage.types[id].operands);
  });
  return static_cast<double>(conversions) + (is_real_function(node.operation)      ? kFunction
                                             : node.operation == Operation::divide ? kDivision
                                                                                   : 1);
}

int compute_bytes(const Stage& stage) {
  const bool computes = std::ranges::count(stage.types, DType::f64, &NodeType::result) > 0;
  const bool holds = std::ranges::any_of(stage.problem.tensors, [](const BoundTensor& tensor) {
    return tensor.present && tensor.layout.dtype == DType::f64;
  });
  return computes || holds ? 8 : 4;
}

bool can_tile(const Stage& stage, const Target& target) {
  return !stage.problem.any_layout && !stage.rows.segment &&
         std::ranges::count(stage.problem.dims, 0, &Dim::size) == 0 &&
         (target.has_f64 || compute_bytes(stage) == 4);
}

}  // namespace warpfold

#include "operator/nodes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace warpfold {

std::string spell_node(const Node& node, const std::vector<std::string>& operands) {
  std::string text =
      fmt::format("{}({}) {} {} {} {} {} {}", static_cast<int>(node.operation),
                  fmt::join(operands, ","), node.item, std::bit_cast<std::uint64_t>(node.number),
                  node.integer, name(node.dtype), static_cast<int>(node.reducer), node.over);
  // Logs hold hashes of this text, so a field that a node does not use must add nothing.
  if (!node.gathered.empty()) text += fmt::format(" gathers {}", fmt::join(node.gathered, ","));
  if (node.segment) text += fmt::format(" in {}", *node.segment);
  if (node.part != 0 || node.typed) text += fmt::format(" part {} {}", node.part, node.typed);
  return text;
}

void drop_unused_nodes(Operator& op) {
  std::vector<bool> used(op.nodes.size());
  for (const Output& output : op.outputs) used[output.value] = true;
  for (std::size_t id = used.size(); id-- > 0;) {
    if (!used[id]) continue;
    const Node& node = op.nodes[id];
    for (const NodeId operand : node.operands) used[operand] = true;
    if (node.reducer != Reducer::custom) continue;
    for (const NodeId inner : op.combinations[node.item].all()) used[inner] = true;
  }

  std::vector<Node> nodes;
  std::vector<Combination> combinations;
  std::vector<NodeId> renamed(used.size());
  std::vector<int> renumbered(op.combinations.size());
  for (std::size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) continue;
    renamed[id] = static_cast<NodeId>(nodes.size());
    Node& node = nodes.emplace_back(op.nodes[id]);
    for (NodeId& operand : node.operands) operand = renamed[operand];
    // A combination's first argument comes before every other node that names it.
    if (node.operation == Operation::argument && node.part == 0) {
      renumbered[node.item] = static_cast<int>(combinations.size());
      combinations.push_back(op.combinations[node.item]);
    }
    if (node.operation == Operation::argument || node.reducer == Reducer::custom) {
      node.item = renumbered[node.item];
    }
  }
  for (Combination& each : combinations) {
    for (auto* list : {&each.identity, &each.left, &each.right, &each.combined}) {
      for (NodeId& id : *list) id = renamed[id];
    }
  }
  for (Output& output : op.outputs) output.value = renamed[output.value];
  op.nodes = std::move(nodes);
  op.combinations = std::move(combinations);
}

bool is_centre(const Operator& op, NodeId id) {
  const Node& mean = op.nodes[id];
  if (mean.operation != Operation::reduce || mean.reducer != Reducer::mean) return false;
  const std::vector both = {mean.operands[0], id};
  return std::ranges::any_of(op.nodes, [&](const Node& node) {
    return node.operation == Operation::subtract &&
           std::ranges::is_permutation(node.operands, both);
  });
}

bool follows_index_input(const Operator& op, const Node& load, std::size_t k) {
  const Node& position = op.nodes[load.operands[k]];
  return position.operation == Operation::load &&
         op.signature.tensors[position.item].role == TensorDeclaration::Role::index;
}

std::optional<Segments> find_segments(const Signature& signature) {
  for (int t = 0; t < std::ssize(signature.tensors); ++t) {
    const TensorDeclaration& tensor = signature.tensors[t];
    if (tensor.role == TensorDeclaration::Role::offsets) {
      return Segments{t, tensor.indices.front(), tensor.target};
    }
  }
  return std::nullopt;
}

IndexSet loop_indices(const Signature& signature, IndexSet set) {
  const std::optional<Segments> segments = find_segments(signature);
  return segments && segments->ties(set) ? set & ~only(segments->row) : set;
}

}  // namespace warpfold

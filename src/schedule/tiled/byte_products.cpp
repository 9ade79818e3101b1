#include "schedule/tiled/byte_products.hpp"

#include <algorithm>

namespace warpfold {

namespace {

// A product of a scale for each side of a tile counts as two.
void add_scales(const Stage& stage, NodeId id, DType type, std::vector<NodeId>& scales) {
  const Node& node = stage.op.nodes[id];
  const bool splits = node.operation == Operation::multiply && stage.types[id].operands == type &&
                      std::ranges::none_of(node.operands, [&](NodeId each) {
                        return stage.op.nodes[each].free == node.free;
                      });
  for (const NodeId each : splits ? node.operands : std::vector{id}) scales.push_back(each);
}

}  // namespace

std::vector<ByteProduct> find_byte_products(const Stage& stage, IndexSet block) {
  const std::vector<Node>& nodes = stage.op.nodes;
  const auto& ranges = stage.ranges;
  const auto is_byte = [&](NodeId id) {
    return ranges[id] && (ranges[id]->fits(DType::i8) || ranges[id]->fits(DType::u8));
  };
  std::vector<ByteProduct> products;
  for (const NodeId sum : stage.separate.front().reductions) {
    if (nodes[sum].reducer != Reducer::sum) return {};
    ByteProduct& product = products.emplace_back();
    for (NodeId term = nodes[sum].operands[0];;) {
      const std::vector<NodeId>& operands = nodes[term].operands;
      if (nodes[term].operation != Operation::multiply) return {};
      if (is_byte(operands[0]) && is_byte(operands[1])) {
        product.factors = {operands[0], operands[1]};
        product.ranges = {*ranges[operands[0]], *ranges[operands[1]]};
        break;
      }
      const int scale = (nodes[operands[0]].free & block) == 0 ? 0 : 1;
      const DType type = stage.types[term].operands;
      if ((nodes[operands[scale]].free & block) != 0 || !is_float(type) ||
          type != stage.types[sum].operands)
        return {};
      add_scales(stage, operands[scale], type, product.scales);
      term = operands[1 - scale];
    }
  }
  return products;
}

}  // namespace warpfold

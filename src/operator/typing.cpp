#include "operator/typing.hpp"

#include <fmt/format.h>

#include <cmath>
#include <span>

#include "base/error.hpp"

namespace warpfold {
namespace {

int rank(DType type) {
  switch (type) {
    case DType::boolean: return 0;
    case DType::i32: return 1;
    case DType::i64: return 2;
    case DType::f32: return 3;
    default: return 4;
  }
}

// A written number takes the type of what it meets, if that can hold it.
bool adapts(const Node& node, DType other) {
  if (node.operation != Operation::number) return false;
  return is_float(other) || (node.integer && is_integer(other) && std::abs(node.number) < 0x1p31);
}

DType common_type(const Operator& op, const std::vector<NodeType>& types,
                  std::span<const NodeId> ids) {
  const DType a = types[ids.front()].result;
  const DType b = types[ids.back()].result;
  if (adapts(op.nodes[ids.front()], b)) return b;
  if (adapts(op.nodes[ids.back()], a)) return a;
  return rank(a) > rank(b) ? a : b;
}

NodeType infer(const Operator& op, const Problem& problem, const std::vector<NodeType>& types,
               const Node& node) {
  const DType real = is_float(problem.dtype) ? arithmetic_type(problem.dtype) : DType::f64;
  const auto same = [](DType type) { return NodeType{type, type}; };
  switch (node.operation) {
    case Operation::number: return same(node.integer ? DType::i64 : real);
    case Operation::scalar:
      return same(op.signature.scalars[node.item].integer ? DType::i64 : real);
    case Operation::index:
    case Operation::size: return same(DType::i64);
    case Operation::load: {
      const DType loaded = arithmetic_type(problem.tensors[node.item].layout.dtype);
      return {loaded, node.gathered.empty() ? loaded : DType::i64};
    }
    case Operation::argument: return same(arithmetic_type(node.typed ? node.dtype : problem.dtype));
    case Operation::cast: return {arithmetic_type(node.dtype), types[node.operands[0]].result};
    case Operation::select:
      return same(common_type(op, types, std::span(node.operands).subspan(1)));
    case Operation::logical_not:
    case Operation::logical_and:
    case Operation::logical_or: return same(DType::boolean);
    default: break;
  }
  if (node.reducer == Reducer::custom) return types[op.combinations[node.item].left[node.part]];
  const DType common = common_type(op, types, node.operands);
  const DType number = common == DType::boolean ? DType::i64 : common;
  const DType fraction = is_float(common) ? common : real;
  switch (node.operation) {
    case Operation::exp:
    case Operation::log:
    case Operation::sqrt:
    case Operation::rsqrt:
    case Operation::tanh:
    case Operation::divide: return same(fraction);
    case Operation::less:
    case Operation::less_equal:
    case Operation::equal:
    case Operation::not_equal: return {DType::boolean, number};
    case Operation::reduce:
      if (node.reducer == Reducer::mean) return same(fraction);
      return {finds_position(node.reducer) ? DType::i64 : number, number};
    default: return same(number);
  }
}

// A fraction that became a whole number at each step would make the result depend on the order.
void check_tuple(const Operator& op, const std::vector<NodeType>& types, const Node& reduction) {
  const Combination& combination = op.combinations[reduction.item];
  for (std::size_t part = 0; part < combination.left.size(); ++part) {
    const DType type = types[combination.left[part]].result;
    for (const NodeId id :
         {combination.identity[part], combination.combined[part], reduction.operands[part]}) {
      if (is_float(types[id].result) && !is_float(type)) {
        fail(
            "{} gives fractions to value {} of a reducer's tuple, which is {}; declare it f32 or "
            "f64",
            op.signature.name, part + 1, name(type));
      }
    }
  }
}

}  // namespace

std::vector<NodeType> infer_types(const Operator& op, const Problem& problem) {
  std::vector<NodeType> types;
  types.reserve(op.nodes.size());
  for (const Node& node : op.nodes) types.push_back(infer(op, problem, types, node));
  for (const Node& node : op.nodes) {
    if (node.reducer == Reducer::custom) check_tuple(op, types, node);
    if (node.segment && op.empty && *op.empty != std::trunc(*op.empty) &&
        !is_float(types[&node - op.nodes.data()].result)) {
      fail("{} reduces whole numbers here, so 'empty' cannot be {}", op.signature.name, *op.empty);
    }
  }
  for (const Output& output : op.outputs) {
    const DType stored = problem.tensors[output.tensor].layout.dtype;
    if (is_float(types[output.value].result) && !is_float(stored)) {
      const TensorDeclaration& declared = op.signature.tensors[output.tensor];
      fail("{} gives fractions, which {} cannot hold as {}; {}", op.signature.name, declared.name,
           name(stored),
           declared.dtype ? fmt::format("declare it f32, or write cast(..., {})", name(stored))
                          : fmt::format("pass --dtype {}=f32", declared.name));
    }
  }
  return types;
}

}  // namespace warpfold

#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "operator/estimate.hpp"
#include "operator/typing.hpp"

namespace warpfold {

// The reference for a user's reducer. Its formulas are arbitrary, so no closed bound covers every
// order. It is folded as a tree, in the given order and sorted by each value of the tuple, which
// brings like signs together and so finds the largest partial results. The worst of those bounds
// then grows by the root of the count, as a sum's does, to cover long chains.
template <typename Real>
class TupleReduction {
 public:
  using Value = Estimate<Real>;
  using Tuple = std::vector<Value>;

  TupleReduction(const Operator& op, const Problem& problem, const std::vector<NodeType>& types,
                 const Combination& combination)
      : op_(op),
        problem_(problem),
        types_(types),
        combination_(combination),
        values_(op.nodes.size()) {
    std::vector<bool> needed(op.nodes.size());
    for (const NodeId id : combination.all()) needed[id] = true;
    for (auto id = static_cast<NodeId>(needed.size()); id-- > 0;) {
      if (!needed[id] || op.nodes[id].operation == Operation::argument) continue;
      steps_.push_back(id);
      for (const NodeId operand : op.nodes[id].operands) needed[operand] = true;
    }
    std::ranges::reverse(steps_);
    identity_ = evaluate(combination.identity);
  }

  // `columns` has the row's elements for each value of the tuple.
  Value reduce(const std::vector<std::vector<Value>>& columns, int part) {
    std::vector<std::size_t> order(columns.front().size());
    if (order.empty()) return identity_[part];
    std::iota(order.begin(), order.end(), 0);
    const auto folded = [&] { return combine(identity_, fold(columns, order))[part]; };
    const Real growth = 2 + std::sqrt(Real(order.size()));
    Value result = folded();
    result.error *= growth;
    for (const std::vector<Value>& column : columns) {
      std::ranges::sort(order, {}, [&](std::size_t i) {
        return std::pair(std::isnan(column[i].value) ? Real(0) : column[i].value, i);
      });
      const Value other = folded();
      result.error = std::max(result.error, other.error * growth);
    }
    return result;
  }

 private:
  Tuple fold(const std::vector<std::vector<Value>>& columns, std::span<const std::size_t> order) {
    if (const std::size_t half = order.size() / 2; half > 0) {
      return combine(fold(columns, order.first(half)), fold(columns, order.subspan(half)));
    }
    Tuple leaf;
    for (const std::vector<Value>& column : columns) leaf.push_back(column[order.front()]);
    return leaf;
  }

  Tuple combine(const Tuple& left, const Tuple& right) {
    for (std::size_t part = 0; part < left.size(); ++part) {
      values_[combination_.left[part]] = left[part];
      values_[combination_.right[part]] = right[part];
    }
    return evaluate(combination_.combined);
  }

  Tuple evaluate(const std::vector<NodeId>& results) {
    for (const NodeId id : steps_) values_[id] = step(op_.nodes[id], types_[id]);
    Tuple tuple;
    for (std::size_t part = 0; part < results.size(); ++part) {
      tuple.push_back(as(results[part], types_[combination_.left[part]].result));
    }
    return tuple;
  }

  Value as(NodeId id, DType type) const {
    const Node& node = op_.nodes[id];
    const Arithmetic<Real> to(type);
    return node.operation == Operation::number ? to.constant(node.number)
                                               : to.convert(values_[id], types_[id].result);
  }

  Value step(const Node& node, NodeType type) const {
    Arithmetic<Real> arithmetic(type.operands);
    arithmetic.any_order = true;
    const auto operand = [&](int k) { return as(node.operands[k], type.operands); };
    switch (node.operation) {
      case Operation::number: return arithmetic.constant(node.number);
      case Operation::scalar: return arithmetic.constant(problem_.scalars[node.item]);
      case Operation::size: return {Real(problem_.extent(only(node.item))), 0};
      case Operation::cast: return Arithmetic<Real>(node.dtype).convert(operand(0), type.operands);
      case Operation::select:
        return arithmetic.select(values_[node.operands[0]], operand(1), operand(2));
      default:
        return node.operands.size() == 1
                   ? arithmetic.unary(node.operation, operand(0))
                   : arithmetic.binary(node.operation, operand(0), operand(1));
    }
  }

  const Operator& op_;
  const Problem& problem_;
  const std::vector<NodeType>& types_;
  const Combination& combination_;
  std::vector<NodeId> steps_;
  std::vector<Value> values_;
  Tuple identity_;
};

}  // namespace warpfold

#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "base/numbers.hpp"
#include "operator/estimate.hpp"
#include "operator/typing.hpp"

namespace warpfold {

// The reference for a user's reducer. Its formulas are arbitrary, so no closed bound covers every
// order, and bounds carried from step to step forget that errors cancel: they would allow anything
// in a long row. So the row is folded again with each step's result pushed by its own bound, in the
// given order and sorted by each value of the tuple, which finds the largest partial results. The
// furthest that the answer moves then grows by the root of the count, as a sum's bound does, to
// cover chains as well as these trees.
template <typename Real>
class TupleReduction {
 public:
  using Value = Estimate<Real>;
  using Tuple = std::vector<Value>;
  using Columns = std::vector<std::vector<Value>>;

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
    identity_.resize(combination.identity.size());
    evaluate(combination.identity, identity_);
  }

  // `columns` has the row's elements for each value of the tuple.
  Tuple reduce(const Columns& columns) {
    std::vector<std::size_t> order(columns.front().size());
    if (order.empty()) return identity_;
    std::iota(order.begin(), order.end(), 0);
    random_ = Random(0);  // A row's bound must not depend on which thread had which rows.
    clashed_ = false;
    Tuple result = fold(columns, order, Push::none);
    const Real growth = 4 + std::sqrt(Real(order.size()));
    // Few random pushes may happen to cancel.
    const int tries = order.size() < kShortRow ? 5 : 2;
    for (std::size_t key = 0; key <= columns.size(); ++key) {
      if (key > 0 && !sort_by(columns[key - 1], order)) continue;
      for (int attempt = 0; attempt < tries; ++attempt) {
        const Tuple moved = fold(columns, order, attempt == 0 ? Push::up : Push::random);
        for (std::size_t k = 0; k < result.size(); ++k) {
          result[k].error = std::max(result[k].error, growth * distance(result[k].value, moved[k]));
        }
      }
    }
    for (Value& value : result) {
      if (clashed_ && !std::isfinite(value.value)) value.error = kInfinity;
    }
    return result;
  }

 private:
  enum class Push { none, up, random };
  static constexpr std::size_t kShortRow = 64;
  static constexpr Real kInfinity = Arithmetic<Real>::kInfinity;

  // False if that changes nothing.
  static bool sort_by(const std::vector<Value>& column, std::vector<std::size_t>& order) {
    const auto key = [&](std::size_t i) {
      return std::isnan(column[i].value) ? 0 : column[i].value;
    };
    if (std::ranges::is_sorted(order, {}, key)) return false;
    std::ranges::sort(order, {}, key);
    return true;
  }

  static Real distance(Real from, Value to) {
    if (from == to.value || (std::isnan(from) && std::isnan(to.value))) return to.error;
    const Real gap = std::abs(from - to.value) + to.error;
    return std::isnan(gap) ? kInfinity : gap;
  }

  // The errors that are left are those of the last step.
  Tuple fold(const Columns& columns, std::span<const std::size_t> order, Push push) {
    push_ = push;
    stack_.clear();
    fold_onto_stack(columns, order);
    stack_.insert(stack_.end(), identity_.begin(), identity_.end());
    combine_top();
    return stack_;
  }

  void fold_onto_stack(const Columns& columns, std::span<const std::size_t> order) {
    if (const std::size_t half = order.size() / 2; half > 0) {
      fold_onto_stack(columns, order.first(half));
      fold_onto_stack(columns, order.subspan(half));
      combine_top();
    } else {
      for (const std::vector<Value>& column : columns) stack_.push_back(column[order.front()]);
    }
  }

  void combine_top() {
    const std::size_t size = identity_.size();
    const std::span<Value> top = std::span(stack_).last(2 * size);
    for (std::size_t part = 0; part < size; ++part) {
      values_[combination_.left[part]] = pushed(top[part]);
      values_[combination_.right[part]] = pushed(top[size + part]);
    }
    evaluate(combination_.combined, top);
    stack_.resize(stack_.size() - size);
  }

  Value pushed(Value x) {
    if (x.error == 0 || !(x.error < kInfinity)) return x;
    Real share = push_ == Push::up ? 1 : 0;
    if (push_ == Push::random) share = Real(random_.below(2001)) / 1000 - 1;
    return {x.value + share * x.error, 0};
  }

  void evaluate(const std::vector<NodeId>& results, std::span<Value> tuple) {
    const auto is_nan = [&](NodeId id) { return std::isnan(values_[id].value); };
    const auto is_infinite = [&](NodeId id) { return std::isinf(values_[id].value); };
    for (const NodeId id : steps_) {
      const Node& node = op_.nodes[id];
      values_[id] = step(node, types_[id]);
      clashed_ = clashed_ || (is_nan(id) && std::ranges::none_of(node.operands, is_nan) &&
                              std::ranges::any_of(node.operands, is_infinite));
    }
    for (std::size_t part = 0; part < results.size(); ++part) {
      tuple[part] = as(results[part], types_[combination_.left[part]].result);
    }
  }

  Value as(NodeId id, DType type) const {
    const Node& node = op_.nodes[id];
    if (types_[id].result == type) return values_[id];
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
  std::vector<Value> stack_;  // Tuples that wait to be combined.
  Push push_ = Push::none;
  Random random_{0};
  bool clashed_ = false;  // An infinity became NaN, which in another order it may not.
};

}  // namespace warpfold

#include "lowering/accumulator.hpp"

#include <limits>

namespace warpfold::lowering {
namespace {

using ir::Op;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr extreme(Builder& b, DType type, bool largest) {
  if (is_float(type)) return b.number(type, largest ? kInfinity : -kInfinity);
  const std::int64_t top = type == DType::i32 ? std::numeric_limits<std::int32_t>::max()
                                              : std::numeric_limits<std::int64_t>::max();
  return b.integer(type, largest ? top : -top - 1);
}

// Folds a value of each term with `op`. A term that does not exist counts as `neutral`.
Expr fold_terms(Op op, const std::vector<Term>& terms, Expr neutral, const auto& value_of) {
  std::vector<Expr> values;
  for (const Term& term : terms) values.push_back(select(term.mask, value_of(term), neutral));
  return fold_pairwise(values, [&](Expr a, Expr b) { return a.builder->apply(op, {a, b}); });
}

Expr own_value(const Term& term) { return term.value; }

class Reduction : public Accumulator {
 public:
  Reduction(const Context& context, NodeId node) : c(context), b(context.b), first(node) {
    operand = c.stage.op.nodes[node].operands[0];
    type = c.stage.types[node].operands;
  }

  bool rounds() const override { return is_float(type); }

 protected:
  Reducer reducer(NodeId node) const { return c.stage.op.nodes[node].reducer; }
  Expr number(double value) const { return b.number(type, value); }

  void give(Values& row, NodeId node, Expr total) const {
    if (reducer(node) == Reducer::mean) total = total / b.cast(extent(c, c.stage.over), type);
    row.set(node, b.cast(total, c.stage.types[node].result).named("total"));
  }

  const Context& c;
  Builder& b;
  NodeId first;
};

// A sum, product, least or largest value.
class Plain : public Reduction {
 public:
  using Reduction::Reduction;

  Tuple identity() const override {
    if (op() == Op::min || op() == Op::max) return {extreme(b, type, op() == Op::min)};
    return {number(op() == Op::multiply ? 1 : 0)};
  }

  Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
               bool) const override {
    const Tuple batch = {fold_terms(op(), terms, identity()[0], own_value)};
    return so_far ? merge(*so_far, batch) : batch;
  }

  Tuple merge(const Tuple& x, const Tuple& y) const override {
    return {b.apply(op(), {x[0], y[0]})};
  }
  void finish(const Tuple& total, Values& row) const override { give(row, first, total[0]); }
  bool rounds() const override { return is_float(type) && op() == Op::add; }

 private:
  Op op() const {
    switch (reducer(first)) {
      case Reducer::prod: return Op::multiply;
      case Reducer::min: return Op::min;
      case Reducer::max: return Op::max;
      default: return Op::add;
    }
  }
};

// The best value and its position. NaN is best of all, and the first position wins a tie.
class Search : public Reduction {
 public:
  using Reduction::Reduction;

  // It wins only if all values are the worst possible, and then position 0 is right.
  Tuple identity() const override {
    return {extreme(b, type, least()), b.integer(c.interface.position_type(), 0)};
  }

  Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
               bool in_order) const override {
    std::vector<Tuple> items;
    for (const Term& term : terms)
      items.push_back({select(term.mask, term.value, identity()[0]), term.position});
    const auto merge_two = [&](const Tuple& x, const Tuple& y) {
      return in_order ? choose(beats(y[0], x[0]), y, x) : merge(x, y);
    };
    const Tuple batch = fold_pairwise(items, merge_two);
    return so_far ? merge_two(*so_far, batch) : batch;
  }

  Tuple merge(const Tuple& x, const Tuple& y) const override {
    return choose(beats(y[0], x[0]) | (~beats(x[0], y[0]) & (y[1] < x[1])), y, x);
  }

  void finish(const Tuple& total, Values& row) const override { give(row, first, total[1]); }
  bool rounds() const override { return false; }

 private:
  bool least() const { return reducer(first) == Reducer::argmin; }

  Expr beats(Expr challenger, Expr holder) const {
    const Expr better = ~(least() ? holder <= challenger : challenger <= holder);
    return is_float(type) ? better & equal(holder, holder) : better;
  }

  static Tuple choose(Expr condition, const Tuple& x, const Tuple& y) {
    return {select(condition, x[0], y[0]), select(condition, x[1], y[1])};
  }
};

class Pair : public Reduction {
 public:
  Pair(const Context& context, const OnlinePair& pair)
      : Reduction(context, pair.first), second(pair.second) {}

 protected:
  NodeId second;
};

// The running maximum, and the sum of exp(value - that).
class Exponentials : public Pair {
 public:
  using Pair::Pair;

  Tuple identity() const override { return {number(-kInfinity), number(0)}; }

  Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
               bool) const override {
    Expr peak = fold_terms(Op::max, terms, number(-kInfinity), own_value);
    if (so_far) peak = max((*so_far)[0], peak);
    const Expr sum = fold_terms(Op::add, terms, number(0),
                                [&](const Term& term) { return weight(term.value, peak); });
    return {peak, so_far ? fma((*so_far)[1], weight((*so_far)[0], peak), sum) : sum};
  }

  Tuple merge(const Tuple& x, const Tuple& y) const override {
    const Expr peak = max(x[0], y[0]);
    return {peak, x[1] * weight(x[0], peak) + y[1] * weight(y[0], peak)};
  }

  void finish(const Tuple& total, Values& row) const override {
    give(row, first, total[0]);
    // The formula as written gives NaN for a row with a NaN, or with nothing but -inf.
    const Expr sound = (number(-kInfinity) < total[0]) | equal(extent(c, c.stage.over), 0);
    give(row, second, select(sound, total[1], number(std::numeric_limits<double>::quiet_NaN())));
  }

 private:
  // While all values so far are -inf, they must weigh 0, not exp(-inf + inf).
  Expr weight(Expr value, Expr peak) const {
    const double lowest = type == DType::f32 ? std::numeric_limits<float>::lowest()
                                             : std::numeric_limits<double>::lowest();
    return unary(Op::exp_nonpositive, value - b.apply(Op::fast_max, {peak, number(lowest)}));
  }
};

// The count, the sum, and the sum of squared deviations from their own mean, merged as by Chan,
// Golub and LeVeque. A sum stands in for their mean, which would turn an infinite mean into NaN.
class Deviations : public Pair {
 public:
  using Pair::Pair;

  Tuple identity() const override { return {number(0), number(0), number(0)}; }

  Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
               bool) const override {
    const Expr count =
        fold_terms(Op::add, terms, number(0), [&](const Term&) { return number(1); });
    const Expr sum = fold_terms(Op::add, terms, number(0), own_value);
    const Expr centre = sum * (number(1) / max(count, 1));
    const Expr squares = fold_terms(Op::add, terms, number(0), [&](const Term& term) {
      return (term.value - centre) * (term.value - centre);
    });
    const Tuple batch = {count, sum, squares};
    return so_far ? merge(*so_far, batch) : batch;
  }

  Tuple merge(const Tuple& x, const Tuple& y) const override {
    const Expr count = x[0] + y[0];
    const Expr gap = x[1] * y[0] - y[1] * x[0];
    return {count, x[1] + y[1],
            (x[2] + y[2]) + gap * (gap * (number(1) / max(x[0] * y[0] * count, 1)))};
  }

  void finish(const Tuple& total, Values& row) const override {
    give(row, first, total[1]);
    give(row, second, total[2]);
  }
};

}  // namespace

Accumulators make_accumulators(const Context& c, const Sweep& sweep) {
  Accumulators all;
  for (const NodeId id : sweep.reductions) {
    if (finds_position(c.stage.op.nodes[id].reducer)) {
      all.push_back(std::make_unique<Search>(c, id));
    } else {
      all.push_back(std::make_unique<Plain>(c, id));
    }
  }
  for (const OnlinePair& pair : sweep.pairs) {
    if (pair.form == OnlinePair::Form::exponentials) {
      all.push_back(std::make_unique<Exponentials>(c, pair));
    } else {
      all.push_back(std::make_unique<Deviations>(c, pair));
    }
  }
  return all;
}

Partials merge(const Partials& a, const Partials& b) {
  Partials merged;
  for (std::size_t i = 0; i < a.size(); ++i)
    merged.push_back({a[i].of, a[i].of->merge(a[i].state, b[i].state)});
  return merged;
}

Partials map_values(const Partials& partials, const std::function<Expr(Expr, int)>& function) {
  Partials mapped = partials;
  int number = 0;
  for (Partial& partial : mapped) {
    for (Expr& value : partial.state) value = function(value, number++);
  }
  return mapped;
}

}  // namespace warpfold::lowering

#include "lowering/accumulator.hpp"

#include <algorithm>
#include <limits>

#include "lowering/nan_flow.hpp"

namespace warpfold::lowering {
namespace {

using ir::Op;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Expr extreme(Builder& b, DType type, bool largest) {
  if (is_float(type)) return b.number(type, largest ? kInfinity : -kInfinity);
  const std::int64_t top = type == DType::i32 ? std::numeric_limits<std::int32_t>::max()
                                              : std::numeric_limits<std::int64_t>::max();
  return b.integer(type, largest ? top : -top - 1);
}

// Reduces one value from each term with `op`. A masked term counts as `neutral`.
Expr fold_terms(Op op, const std::vector<Term>& terms, Expr neutral, const auto& value_of) {
  std::vector<Expr> values;
  for (const Term& term : terms) values.push_back(select(term.mask, value_of(term), neutral));
  return fold_pairwise(values, [&](Expr a, Expr b) { return a.builder->apply(op, {a, b}); });
}

// Sums the product of each term's two factors, as short chains of FMAs that are added pairwise.
Expr sum_products(const std::vector<Term>& terms, const auto& factors_of) {
  constexpr std::size_t kChain = 4;
  std::vector<Expr> sums;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    Tuple factors = factors_of(terms[i]);
    for (Expr& factor : factors) factor = select(terms[i].mask, factor, factor.like(0));
    if (i % kChain == 0) {
      sums.push_back(factors[0] * factors[1]);
    } else {
      sums.back() = fma(factors[0], factors[1], sums.back());
    }
  }
  return fold_pairwise(sums, [](Expr a, Expr b) { return a + b; });
}

Expr own_value(const Term& term) { return term.values[0]; }

Tuple choose(Expr condition, const Tuple& x, const Tuple& y) {
  Tuple chosen;
  for (std::size_t k = 0; k < x.size(); ++k) chosen.push_back(select(condition, x[k], y[k]));
  return chosen;
}

bool same_combination(const Node& a, const Node& b) {
  return a.reducer == Reducer::custom && b.reducer == Reducer::custom && a.item == b.item;
}

class Reduction : public Accumulator {
 public:
  Reduction(const Context& context, NodeId node)
      : c(context), b(context.b), first(node), type(c.stage.types[node].operands) {
    operands = {{c.stage.op.nodes[node].operands[0], type}};
  }

  bool rounds() const override { return is_float(type); }

 protected:
  Reducer reducer(NodeId node) const { return c.stage.op.nodes[node].reducer; }
  Expr number(double value) const { return b.number(type, value); }

  void set_result(Values& row, NodeId node, Expr total) const {
    const auto [begin, length, is_valid] = row_span(c, row.row());
    if (reducer(node) == Reducer::mean) total = total / b.cast(length, type);
    total = b.cast(total, c.stage.types[node].result);
    if (c.stage.rows.segment && c.stage.op.empty)
      total = select(equal(length, 0), total.like(*c.stage.op.empty), total);
    if (is_float(total.type().element)) total = select(is_valid, total, total.like(kNan));
    row.set(node, total.named("total"));
  }

  const Context& c;
  Builder& b;
  NodeId first;
  DType type;
  Op largest = may_ignore_nan(c.stage, first) ? Op::fast_max : Op::max;
};

// sum, mean, prod, min or max.
class Plain : public Reduction {
 public:
  using Reduction::Reduction;

  Tuple identity() const override {
    if (op() == Op::min || op() == largest) return {extreme(b, type, op() == Op::min)};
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
  void finish(const Tuple& total, Values& row) const override { set_result(row, first, total[0]); }
  bool rounds() const override { return is_float(type) && op() == Op::add; }

 private:
  Op op() const {
    switch (reducer(first)) {
      case Reducer::prod: return Op::multiply;
      case Reducer::min: return Op::min;
      case Reducer::max: return largest;
      default: return Op::add;
    }
  }
};

// A sum or mean of products, which can use FMAs.
class Products : public Plain {
 public:
  static bool suits(const Stage& stage, NodeId id) {
    const Node& node = stage.op.nodes[id];
    const NodeId term = node.operands[0];
    const DType type = stage.types[id].operands;
    return (node.reducer == Reducer::sum || node.reducer == Reducer::mean) && is_float(type) &&
           stage.op.nodes[term].operation == Operation::multiply &&
           stage.types[term].operands == type;
  }

  Products(const Context& context, NodeId node) : Plain(context, node) {
    const std::vector<NodeId>& factors = c.stage.op.nodes[operands[0].first].operands;
    operands = {{factors[0], type}, {factors[1], type}};
  }

  Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
               bool) const override {
    const Term& head = terms.front();
    if (so_far && terms.size() == 1 && head.mask.constant() == 1)
      return {fma(head.values[0], head.values[1], (*so_far)[0])};
    const Tuple batch = {sum_products(terms, [](const Term& term) { return term.values; })};
    return so_far ? merge(*so_far, batch) : batch;
  }
};

// argmin or argmax: the best value and its position. NaN beats all, and the first position wins a
// tie.
class ArgExtremum : public Reduction {
 public:
  using Reduction::Reduction;

  // The identity survives only if all values are the worst possible, and then position 0 is right.
  Tuple identity() const override {
    return {extreme(b, type, least()), b.integer(c.interface.position_type(), 0)};
  }

  Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
               bool in_order) const override {
    std::vector<Tuple> items;
    for (const Term& term : terms)
      items.push_back({select(term.mask, term.values[0], identity()[0]), term.position});
    const auto merge_two = [&](const Tuple& x, const Tuple& y) {
      return in_order ? choose(beats(y[0], x[0]), y, x) : merge(x, y);
    };
    const Tuple batch = fold_pairwise(items, merge_two);
    return so_far ? merge_two(*so_far, batch) : batch;
  }

  Tuple merge(const Tuple& x, const Tuple& y) const override {
    return choose(beats(y[0], x[0]) | (~beats(x[0], y[0]) & (y[1] < x[1])), y, x);
  }

  void finish(const Tuple& total, Values& row) const override { set_result(row, first, total[1]); }
  bool rounds() const override { return false; }

 private:
  bool least() const { return reducer(first) == Reducer::argmin; }

  Expr beats(Expr challenger, Expr holder) const {
    const Expr better = ~(least() ? holder <= challenger : challenger <= holder);
    return is_float(type) ? better & equal(holder, holder) : better;
  }
};

class Pair : public Reduction {
 public:
  Pair(const Context& context, const OnlinePair& pair)
      : Reduction(context, pair.first), second(pair.second) {}

 protected:
  NodeId second;
};

// Online softmax: the running maximum, and the sum of exp(value - maximum).
class Exponentials : public Pair {
 public:
  using Pair::Pair;

  Tuple identity() const override { return {number(-kInfinity), number(0)}; }

  Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
               bool) const override {
    Expr peak = fold_terms(largest, terms, number(-kInfinity), own_value);
    if (so_far) peak = b.apply(largest, {(*so_far)[0], peak});
    const Expr sum = fold_terms(Op::add, terms, number(0),
                                [&](const Term& term) { return weight(term.values[0], peak); });
    return {peak, so_far ? fma((*so_far)[1], weight((*so_far)[0], peak), sum) : sum};
  }

  Tuple merge(const Tuple& x, const Tuple& y) const override {
    const Expr peak = b.apply(largest, {x[0], y[0]});
    return {peak, x[1] * weight(x[0], peak) + y[1] * weight(y[0], peak)};
  }

  void finish(const Tuple& total, Values& row) const override {
    set_result(row, first, total[0]);
    // The formula as written gives NaN for a row with a NaN, or with nothing but -inf.
    const Expr sound = (number(-kInfinity) < total[0]) | equal(row_span(c, row.row()).length, 0);
    set_result(row, second, select(sound, total[1], number(kNan)));
  }

 private:
  // While all values so far are -inf, they must weigh 0, not exp(-inf + inf). The approximate exp
  // is safe, since the sum includes exp(0), which dwarfs the error of small weights.
  Expr weight(Expr value, Expr peak) const {
    const double lowest = type == DType::f32 ? std::numeric_limits<float>::lowest()
                                             : std::numeric_limits<double>::lowest();
    return unary(Op::exp_approximate, value - b.apply(Op::fast_max, {peak, number(lowest)}));
  }
};

// Online variance: the count, the sum, and the sum of squared deviations from the mean, merged as
// by Chan, Golub and LeVeque. It keeps the sum, since updating a running mean would turn an
// infinite one into NaN.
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
    const Expr squares =
        sum_products(terms, [&](const Term& term) { return Tuple(2, term.values[0] - centre); });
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
    set_result(row, first, total[1]);
    set_result(row, second, total[2]);
  }
};

// A mean that deviations are taken from, alone or in an online pair. It also finds the row's least
// and largest values. If those are equal, the mean is exactly that value, whatever the sum rounded
// to, and so the row deviates by exactly 0.
class Centre : public Reduction {
 public:
  Centre(const Context& context, NodeId mean, std::unique_ptr<Accumulator> sums,
         std::optional<NodeId> squares = {})
      : Reduction(context, mean), sums_(std::move(sums)), squares_(squares) {}

  Tuple identity() const override {
    return joined(sums_->identity(), number(kInfinity), number(-kInfinity));
  }

  Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
               bool in_order) const override {
    const Expr least = fold_terms(Op::fast_min, terms, number(kInfinity), own_value);
    const Expr most = fold_terms(Op::fast_max, terms, number(-kInfinity), own_value);
    if (!so_far) return joined(sums_->absorb({}, terms, in_order), least, most);
    return widened(sums_->absorb(sums_of(*so_far), terms, in_order), *so_far, {least, most});
  }

  Tuple merge(const Tuple& x, const Tuple& y) const override {
    return widened(sums_->merge(sums_of(x), sums_of(y)), x, y);
  }

  void finish(const Tuple& total, Values& row) const override {
    sums_->finish(sums_of(total), row);
    // fast_min and fast_max may have dropped a NaN, but the sum has not.
    const Expr mean = row.raw(first);
    const Expr value = total.back();
    const Expr is_constant = equal(least_of(total), value) & equal(mean, mean);
    row.set(first, select(is_constant, value, mean));
    if (squares_) row.set(*squares_, select(is_constant, value - value, row.raw(*squares_)));
  }

 private:
  static Tuple sums_of(const Tuple& all) { return {all.begin(), all.end() - 2}; }
  static Expr least_of(const Tuple& all) { return all[all.size() - 2]; }
  static Tuple joined(Tuple sums, Expr least, Expr most) {
    sums.insert(sums.end(), {least, most});
    return sums;
  }
  Tuple widened(Tuple sums, const Tuple& x, const Tuple& y) const {
    return joined(std::move(sums), b.apply(Op::fast_min, {least_of(x), least_of(y)}),
                  b.apply(Op::fast_max, {x.back(), y.back()}));
  }

  std::unique_ptr<Accumulator> sums_;
  std::optional<NodeId> squares_;
};

// A reducer from the operator file.
class Custom : public Reduction {
 public:
  Custom(const Context& context, NodeId node)
      : Reduction(context, node), use_(c.stage.op.combinations[c.stage.op.nodes[node].item]) {
    operands.clear();
    for (const NodeId operand : c.stage.op.nodes[node].operands)
      operands.emplace_back(operand, c.stage.types[use_.left[operands.size()]].result);
  }

  Tuple identity() const override { return evaluate(use_.identity, {}, {}); }

  Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
               bool) const override {
    const Tuple neutral = identity();
    std::vector<Tuple> items;
    for (const Term& term : terms) items.push_back(choose(term.mask, term.values, neutral));
    // Even a single term is merged with the identity, as it is in every other order of combining.
    return merge(so_far.value_or(neutral),
                 fold_pairwise(items, [&](const Tuple& x, const Tuple& y) { return merge(x, y); }));
  }

  Tuple merge(const Tuple& x, const Tuple& y) const override {
    return evaluate(use_.combined, x, y);
  }

  void finish(const Tuple& total, Values& row) const override {
    const std::vector<Node>& nodes = c.stage.op.nodes;
    for (NodeId id = first; id < std::ssize(nodes); ++id) {
      if (same_combination(nodes[id], nodes[first])) set_result(row, id, total[nodes[id].part]);
    }
  }

  bool rounds() const override { return true; }

 private:
  Tuple evaluate(const std::vector<NodeId>& formulas, const Tuple& left, const Tuple& right) const {
    Values values(c, {});
    for (std::size_t k = 0; k < left.size(); ++k) {
      values.set(use_.left[k], left[k]);
      values.set(use_.right[k], right[k]);
    }
    Tuple results;
    for (const NodeId formula : formulas)
      results.push_back(values.get(formula, operands[results.size()].second));
    return results;
  }

  const Combination& use_;
};

}  // namespace

Accumulators make_accumulators(const Context& c, const Sweep& sweep) {
  Accumulators all;
  for (const NodeId id : sweep.reductions) {
    const std::vector<Node>& nodes = c.stage.op.nodes;
    if (nodes[id].reducer == Reducer::custom) {
      const auto is_sibling = [&](NodeId other) {
        return same_combination(nodes[other], nodes[id]);
      };
      if (*std::ranges::find_if(sweep.reductions, is_sibling) == id)
        all.push_back(std::make_unique<Custom>(c, id));
    } else if (finds_position(nodes[id].reducer)) {
      all.push_back(std::make_unique<ArgExtremum>(c, id));
    } else if (std::ranges::count(c.stage.centres, id) > 0) {
      all.push_back(std::make_unique<Centre>(c, id, std::make_unique<Plain>(c, id)));
    } else if (Products::suits(c.stage, id)) {
      all.push_back(std::make_unique<Products>(c, id));
    } else {
      all.push_back(std::make_unique<Plain>(c, id));
    }
  }
  for (const OnlinePair& pair : sweep.pairs) {
    if (pair.form == OnlinePair::Form::exponentials) {
      all.push_back(std::make_unique<Exponentials>(c, pair));
    } else {
      all.push_back(std::make_unique<Centre>(c, pair.first, std::make_unique<Deviations>(c, pair),
                                             pair.second));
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

Tuple flatten(const Partials& partials) {
  Tuple values;
  for (const Partial& partial : partials)
    values.insert(values.end(), partial.state.begin(), partial.state.end());
  return values;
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

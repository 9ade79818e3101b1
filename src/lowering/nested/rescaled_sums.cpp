#include "lowering/nested/rescaled_sums.hpp"

#include <algorithm>
#include <limits>

namespace warpfold::lowering {
namespace {

constexpr double kNoScore = -std::numeric_limits<double>::infinity();

}  // namespace

RescaledSums::RescaledSums(const Context& c, int parts, int lanes)
    : c_(c), form_(*c.stage.nested), lanes_(lanes) {
  for (const NestedSum& sum : form_.sums)
    slots_.insert(slots_.end(), sum.is_wide ? parts : 1, &sum);
}

Expr RescaledSums::mask(Values& values) const {
  const auto& [node, holds] = *form_.mask;
  if (!node) return ~equal(score(values), number(kNoScore));
  const Expr condition = values.get(*node, DType::boolean);
  return holds ? condition : ~condition;
}

// `mask` is needed only if a factor is masked.
Expr RescaledSums::product(const std::vector<Factor>& factors, Values& values, Expr mask) const {
  Expr result;
  for (const Factor& factor : factors) {
    Expr own = values.get(factor.node, form_.type);
    if (factor.masked) own = select(mask, own, number(1));
    result = factor.divides ? (result ? result : number(1)) / own : result ? result * own : own;
  }
  return result ? result : number(1);
}

Expr RescaledSums::score(Values& values) const {
  return form_.peak ? values.get(c_.stage.op.nodes[*form_.peak].operands[0], form_.type)
                    : number(0);
}

Expr RescaledSums::weight(const NestedSum& sum, Values& values) const {
  if (!sum.masked) return product(sum.weights, values, {});
  const Expr factors = product(sum.weights, values, mask(values));
  // Multiplying keeps the NaN of a factor that is not masked.
  return factors * c_.b.cast(mask(values), form_.type);
}

Expr RescaledSums::value(const NestedSum& sum, Values& values) const {
  return product(sum.values, values,
                 std::ranges::any_of(sum.values, &Factor::masked) ? mask(values) : Expr{});
}

Expr RescaledSums::times_rate(Expr gap) const {
  if (!form_.rate) return gap;
  Values constants(c_, Point{.valid = c_.b.truth(true)});
  return gap * product({*form_.rate}, constants, {});
}

Expr RescaledSums::exponential(Expr score, Expr peak) const {
  const double lowest = form_.type == DType::f32 ? std::numeric_limits<float>::lowest()
                                                 : std::numeric_limits<double>::lowest();
  return unary(ir::Op::exp_nonpositive, times_rate(score - max(peak, number(lowest))));
}

Tuple RescaledSums::part_of(const Tuple& state, int part) const {
  Tuple chosen = {state[0]};
  for (const NestedSum& sum : form_.sums)
    chosen.push_back(
        state[1 + (std::ranges::find(slots_, &sum) - slots_.begin()) + (sum.is_wide ? part : 0)]);
  return chosen;
}

Tuple RescaledSums::identity() const {
  Tuple state = {number(kNoScore)};
  for (const NestedSum* sum : slots_)
    state.push_back(c_.b.broadcast(number(0), sum->is_wide ? lanes_ : 1));
  return state;
}

Tuple RescaledSums::absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
                           bool) const {
  Tuple state = so_far.value_or(identity());
  const Expr old_peak = state[0];
  for (const Term& term : terms)
    state[0] = max(state[0], select(term.mask, term.values[0], number(kNoScore)));
  for (std::size_t k = 0; k < slots_.size(); ++k) {
    Expr& sum = state[1 + k];
    if (slots_[k]->shift) sum = sum * exponential(old_peak, state[0]);
    for (const Term& term : terms) {
      Expr weight = term.values[1 + 2 * k];
      if (slots_[k]->shift) weight = exponential(term.values[0], state[0]) * weight;
      sum = select(term.mask, fma(weight, term.values[2 + 2 * k], sum), sum);
    }
  }
  return state;
}

Tuple RescaledSums::merge(const Tuple& x, const Tuple& y) const {
  Tuple merged = {max(x[0], y[0])};
  for (std::size_t k = 1; k < x.size(); ++k) {
    merged.push_back(slots_[k - 1]->shift
                         ? x[k] * exponential(x[0], merged[0]) + y[k] * exponential(y[0], merged[0])
                         : x[k] + y[k]);
  }
  return merged;
}

void RescaledSums::finish(const Tuple& total, Values& row) const {
  const bool has_width = std::ranges::any_of(
      row.row().dims, [&](int d) { return contains(form_.width, c_.stage.problem.dims[d].index); });
  if (form_.peak) row.set(*form_.peak, total[0]);
  // The mask's count is the first sum. Where it is 0, the masked factors have entered no term.
  const Expr any = form_.mask ? number(0) < total[1] : Expr{};
  for (std::size_t k = 0; k < form_.sums.size(); ++k) {
    const NestedSum& sum = form_.sums[k];
    if (!sum.node || (sum.is_wide && !has_width)) continue;
    Expr result = total[1 + k];
    if (sum.shift) {
      const Expr gap = total[0] - row.get(*sum.shift, form_.type);
      // The maximum less itself is 0 or NaN, and so one more than it is its exponential.
      const Expr scale = sum.shift == form_.peak ? gap + 1 : unary(ir::Op::exp, times_rate(gap));
      result = result * (sum.masked_shift ? select(any, scale, number(1)) : scale);
    }
    for (const Factor& factor : sum.outside) {
      const Expr own = product({{factor.node, false, factor.masked}}, row, any);
      result = factor.divides ? result / own : result * own;
    }
    row.set(*sum.node, result.named("total"));
  }
}

}  // namespace warpfold::lowering

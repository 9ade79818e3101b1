#include "lowering/reduction_loop.hpp"

#include <algorithm>

namespace warpfold::lowering {

Partials carry_through_loop(Builder& b, const Partials& initial, Expr begin, Expr end,
                            std::int64_t step, const LoopBody& body) {
  if (begin.id == end.id || ir::decide(ir::Op::less, begin.bounds(), end.bounds()) == false)
    return initial;
  if (begin.constant() && end.constant() && *end.constant() - *begin.constant() <= step)
    return body(initial, begin);
  std::vector<Expr> variables;
  map_values(initial, [&](Expr value, int) {
    return variables.emplace_back(b.declare(value).named("partial"));
  });
  const auto read = [&] {
    return map_values(initial, [&](Expr, int number) { return b.read(variables[number]); });
  };
  b.loop(begin, end, step, [&](Expr counter) {
    map_values(body(read(), counter.named("step")), [&](Expr value, int number) {
      b.assign(variables[number], value);
      return value;
    });
  });
  return read();
}

StepRange steps_over(const Context& c, const std::vector<int>& dims, int lanes) {
  const Expr count = count_points(c, dims, lanes);
  StepRange range{c.index(0), count, count, count.bounds().most};
  if (dims.empty()) return range;
  const Expr size = c.interface.size(c.b, dims.back());
  if (size.bounds().multiple % lanes != 0)
    range.ragged = dims.size() == 1 ? size / lanes : c.index(0);
  return range;
}

StepRange split_of(const StepRange& range, Expr split, int splits, std::int64_t multiple) {
  if (splits == 1) return range;
  const Expr each = ceil_div(range.end, splits * multiple) * multiple;
  const Expr end = min(split * each + each, range.end);
  return {min(split * each, ceil_div(range.end, multiple) * multiple).named("begin"),
          end.named("end"), range.ragged.id == range.end.id ? end : range.ragged,
          each.bounds().most};
}

Partials reduce_steps(Builder& b, const Partials& identity, const StepRange& range,
                      const Strides& strides, const StepsBody& body) {
  const auto reduce = [&](const Partials& initial, Expr begin, Expr end, bool guarded,
                          bool is_long) {
    const std::int64_t stride = guarded ? strides.guarded : strides.whole;
    const std::int64_t run = strides.longest_run * strides.whole;
    const auto each = [&](const Partials& so_far, Expr first) {
      return body(so_far, first, guarded);
    };
    if (!is_long || run == 0 || range.most <= run)
      return carry_through_loop(b, initial, begin, end, stride, each);
    return carry_through_loop(b, initial, begin, end, run, [&](const Partials& total, Expr first) {
      return merge(total,
                   carry_through_loop(b, identity, first, min(first + run, end), stride, each));
    });
  };
  const auto is_multiple = [&](Expr value) { return value.bounds().multiple % strides.whole == 0; };
  const bool has_ragged = range.ragged.id != range.end.id;
  if (!has_ragged && is_multiple(range.begin) && is_multiple(range.end))
    return reduce(identity, range.begin, range.end, false, true);
  if (range.ragged.constant() == 0 || range.most < strides.whole)
    return reduce(identity, range.begin, range.end, true, true);
  const Expr safe = has_ragged ? min(range.ragged, range.end) : range.end;
  const Expr middle = range.begin + max(safe - range.begin, 0) / strides.whole * strides.whole;
  return reduce(reduce(identity, range.begin, middle, false, true), middle, range.end, true, false);
}

}  // namespace warpfold::lowering

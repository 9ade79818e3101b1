// A nested stage on a GPU. Each group of threads takes its own positions, with its threads along
// the inner dims for the dots and along the width for the sums. So the loop needs no barrier where
// there are shuffles. The block's groups merge their states at the end.

#include "lowering/cross_thread_reduction.hpp"
#include "lowering/lanes.hpp"
#include "lowering/nested/context.hpp"

namespace warpfold::lowering {

void sweep_on_gpu(const NestedContext& c) {
  Builder& b = c.b;
  const NestedSchedule& s = c.schedule;
  const bool shuffles = can_shuffle(c.target, c.geometry.threads());
  CrossThreadReduction within(c, {.group = s.group, .rows = s.block_t, .shuffles = shuffles});
  const Expr member = b.cast(within.thread_in_row, c.interface.index_type());
  const Expr team = b.cast(within.row_in_block, c.interface.index_type());
  const Accumulators dots = make_accumulators(c, {.reductions = c.form.dots});
  const RescaledSums sums(c, s.tile_e, s.vector);
  const auto vector_of = [&](int part) { return c.first_vector + member + part * s.group; };

  const std::int64_t at_once = c.geometry.positions_at_once();
  const StepRange range = split_of(steps_over(c, c.profile.swept, 1), c.split, s.splits, at_once);
  const auto take_positions = [&](Partials state, Expr first, bool guarded) {
    std::vector<Point> positions;
    for (int k = 0; k < s.tile_t; ++k) {
      const Expr number = first + team + k * s.block_t;
      positions.push_back(
          locate(c, c.profile.swept, 1, number, guarded ? number < range.end : b.truth(true)));
    }
    // The values are loaded before the threads join their dots, so that they arrive meanwhile.
    std::vector<std::vector<Term>> terms(c.rows.size());
    for (std::size_t row = 0; row < c.rows.size(); ++row) {
      for (const Point& position : positions) {
        Term& term = terms[row].emplace_back(Tuple(1), position.valid);
        for (std::size_t k = 0; k < sums.slots().size(); ++k) {
          const NestedSum* sum = sums.slots()[k];
          const auto part =
              static_cast<int>(k - (std::ranges::find(sums.slots(), sum) - sums.slots().begin()));
          Point width = c.width_point(vector_of(part));
          width.valid = vector_of(part) < c.end_vector;
          Values values(c, extended(extended(c.rows[row], position), width));
          term.values.insert(term.values.end(), {Expr{}, sums.value(*sum, values)});
        }
      }
    }
    const Partials totals = within.all_reduce(
        emit_dots(c, dots, positions, steps_over(c, c.profile.inner, s.vector), member, {}), {});
    if (within.uses_shared_memory()) b.barrier();  // The next iteration writes the same arrays.
    for (std::size_t row = 0, next = 0; row < c.rows.size(); ++row) {
      for (std::size_t t = 0; t < positions.size(); ++t) {
        Values values(c, extended(c.rows[row], positions[t]));
        for (const NodeId dot : c.form.dots) values.set(dot, totals[next++].state[0]);
        Tuple& term = terms[row][t].values;
        term[0] = sums.score(values);
        for (std::size_t k = 0; k < sums.slots().size(); ++k)
          term[1 + 2 * k] = sums.weight(*sums.slots()[k], values);
      }
      state[row].state = sums.absorb(state[row].state, terms[row], false);
    }
    return state;
  };
  const Partials own = reduce_steps(b, Partials(c.rows.size(), {&sums, sums.identity()}), range,
                                    {at_once, at_once}, take_positions);

  CrossThreadReduction across(
      c, {.group = s.block_t, .rows = s.group, .shuffles = shuffles, .rows_fastest = true});
  const Partials totals = across.all_reduce(own, {});
  b.when(equal(team, 0), [&] {
    for (std::size_t row = 0; row < c.rows.size(); ++row) {
      for (int part = 0; part < s.tile_e; ++part)
        c.deliver(row, vector_of(part), sums.part_of(totals[row].state, part),
                  c.row_exists[row] & (vector_of(part) < c.end_vector));
    }
  });
}

}  // namespace warpfold::lowering

#include "lowering/nested/loop_nest.hpp"

#include <algorithm>

#include "lowering/nested/context.hpp"
#include "lowering/split_results.hpp"

namespace warpfold::lowering {
namespace {

// Whether the point is the first of the width.
Expr starts_width(const NestedProfile& p, const Point& point) {
  Expr is_first = point.valid;
  for (std::size_t k = point.dims.size() - p.width.size(); k < point.dims.size(); ++k)
    is_first = is_first & equal(point.coordinates[k], 0);
  return is_first;
}

// `point` is a row, and then a place along the width.
void store_nested_outputs(const Context& c, const NestedProfile& p, const Point& point,
                          const Tuple& total, Expr writes) {
  const auto store = [&](const Point& at, bool wide, Expr predicate) {
    c.b.when(predicate, [&] {
      Values values(c, at);
      RescaledSums(c, 1, 1).finish(total, values);
      for (const Output& output : c.stage.op.outputs) {
        if (((c.stage.op.signature.tensors[output.tensor].index_set() & p.form.width) != 0) == wide)
          store_tensor(c, output.tensor, values.where(), values.value(output.value),
                       c.b.truth(true));
      }
    });
  };
  store(point, true, writes);
  Point row{point.dims, point.coordinates, 1, point.valid};
  row.dims.resize(row.dims.size() - p.width.size());
  row.coordinates.resize(row.dims.size());
  store(row, false, writes & starts_width(p, point));
}

// The states that the splits leave. Only the wide sums have a value for each place along the width.
class SplitStates {
 public:
  explicit SplitStates(const NestedGeometry& g)
      : p_(g.profile),
        narrow_(p_.stage.kept, g.schedule.splits),
        wide_(dims(), g.schedule.splits) {}

  std::vector<int> dims() const {
    std::vector<int> all = p_.stage.kept;
    all.insert(all.end(), p_.width.begin(), p_.width.end());
    return all;
  }

  void save(const Context& c, const Point& point, Expr split, const Tuple& state, Expr writes) {
    std::array<Tuple, 2> values;
    for (std::size_t k = 0; k < state.size(); ++k) values[is_wide(k) ? 1 : 0].push_back(state[k]);
    narrow_.save(c, point, split, values[0], writes & starts_width(p_, point));
    wide_.save(c, point, split, values[1], writes);
  }

  Tuple load(const Context& c, const Point& point, Expr split) const {
    const std::array values = {narrow_.load(c, point, split), wide_.load(c, point, split)};
    std::array<std::size_t, 2> next{};
    Tuple state;
    for (std::size_t k = 0; k <= p_.form.sums.size(); ++k) {
      const int kind = is_wide(k) ? 1 : 0;
      state.push_back(values[kind][next[kind]++]);
    }
    return state;
  }

 private:
  bool is_wide(std::size_t place) const { return place > 0 && p_.form.sums[place - 1].is_wide; }

  const NestedProfile& p_;
  SplitResults narrow_;
  SplitResults wide_;
};

CountFormula emit_sweep(const Context& c, const NestedGeometry& g, SplitStates& states) {
  const NestedProfile& p = g.profile;
  const NestedSchedule& s = g.schedule;
  CountFormula grid{.multiplier = s.splits};
  for (const int d : p.batch) grid.factors.push_back({d});
  if (p.m) grid.factors.push_back({*p.m, s.tile_m});
  const bool has_slices = c.stage.is_dynamic(p.width) || g.block_vectors() < g.width_vectors();
  if (has_slices) {
    for (const int d : p.width)
      grid.factors.push_back({d, d == p.width.back() ? g.block_vectors() * s.vector : 1});
  }
  return for_each_block(c, grid, [&](const BlockOrigin& origin) {
    NestedContext nested{
        c, g, {}, {}, origin.split, c.index(0), count_points(c, p.width, s.vector)};
    if (has_slices) {
      // A slice ends with the last of the width's dims.
      Expr line = c.index(0);
      for (std::size_t k = 0; k + 1 < p.width.size(); ++k)
        line = line * c.interface.size(c.b, p.width[k]) +
               origin.starts[origin.starts.size() - p.width.size() + k];
      const Expr in_line = ceil_div(c.interface.size(c.b, p.width.back()), s.vector);
      nested.first_vector = line * in_line + origin.starts.back() / s.vector;
      nested.end_vector = min(nested.first_vector + g.block_vectors(), line * in_line + in_line);
    }
    const Expr first_row = p.m ? origin.starts[p.batch.size()] : c.index(0);
    const bool all_exist = !(p.m && c.stage.is_dynamic({*p.m})) && p.size_m() % s.tile_m == 0;
    for (int k = 0; k < s.tile_m; ++k) {
      const Coordinate row = make_coordinate(c, p.m, first_row + k, 1, all_exist || k == 0);
      nested.rows.push_back(extended(batch_point(c, p.batch, origin), row));
      nested.row_exists.push_back(row.exists);
    }
    nested.deliver = [&](std::size_t row, Expr vector, const Tuple& state, Expr writes) {
      const Point point = extended(nested.rows[row], nested.width_point(vector));
      if (s.splits > 1) return states.save(c, point, origin.split, state, writes);
      store_nested_outputs(c, p, point, state, writes);
    };
    (c.target.is_gpu() ? sweep_on_gpu : sweep_on_cpu)(nested);
  });
}

}  // namespace

void add_stage(const NestedGeometry& geometry, Interface& interface, ir::Program& program) {
  const NestedProfile& p = geometry.profile;
  SplitStates states(geometry);
  add_kernel(program, p.target, geometry.threads(), [&](Builder& b) {
    return emit_sweep({p.stage, p.target, interface, b}, geometry, states);
  });
  if (geometry.schedule.splits == 1) return;

  add_kernel(program, p.target, merge_threads(p.target), [&](Builder& b) {
    const Context c{p.stage, p.target, interface, b};
    const RescaledSums sums(c, 1, 1);
    return merge_splits(c, {states.dims(), geometry.schedule.splits,
                            [&](const Point& point, Expr split) {
                              return Partials{{&sums, states.load(c, point, split)}};
                            },
                            [&](const Point& point, const Partials& total, Expr exists) {
                              store_nested_outputs(c, p, point, total[0].state, exists);
                            }});
  });
}

}  // namespace warpfold::lowering

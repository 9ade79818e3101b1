// A nested stage on the CPU. It takes a block of positions at a time, in three phases that each
// have their vectors along another index: the dots, the weights, and the wide sums. What passes
// between the phases stays on the stack. A phase that loads from a transposed cache has its vectors
// along the positions instead.

#include <algorithm>
#include <functional>

#include "base/numbers.hpp"
#include "lowering/lanes.hpp"
#include "lowering/nested/context.hpp"

namespace warpfold::lowering {
namespace {

// An array on the stack, with a line of `pitch` elements for each row.
class RowArray {
 public:
  RowArray(const NestedContext& c, DType type, std::int64_t pitch)
      : b_(c.b),
        type_(type),
        pitch_(pitch),
        rows_(c.rows.size()),
        array_(c.b.add_shared(type, pitch * std::ssize(c.rows))) {}

  Expr load(std::size_t row, Expr place, int lanes) const {
    return b_.load({type_, lanes}, access(row, place, lanes));
  }
  void store(std::size_t row, Expr place, Expr value, int lanes) const {
    b_.store(b_.broadcast(value, lanes), access(row, place, lanes));
  }
  void clear(Expr vectors, int lanes) const {
    b_.loop(vectors.like(0), vectors, 1, [&](Expr vector) {
      for (std::size_t row = 0; row < rows_; ++row)
        store(row, vector * lanes, b_.number(type_, 0), lanes);
    });
  }

 private:
  ir::Access access(std::size_t row, Expr place, int lanes) const {
    return {.shared = true,
            .array = array_,
            .offset = (place + static_cast<std::int64_t>(row) * pitch_).id,
            .alignment = std::min(lanes * size_of(type_), kFullAlignment)};
  }

  Builder& b_;
  DType type_;
  std::int64_t pitch_;
  std::size_t rows_;
  int array_;
};

Expr fold_lanes(ir::Op op, Expr value) {
  Builder& b = *value.builder;
  for (int lanes = value.lanes() / 2; lanes > 0; lanes /= 2) {
    const Expr low = b.extract(value, 0, lanes);
    value = b.apply(op, {low, b.extract(value, lanes, lanes)});
  }
  return value;
}

// A step is a vector of positions. The state of a row is its running maximum and, for each sum that
// is not wide, a vector of partial sums.
class CpuSweep {
 public:
  explicit CpuSweep(const NestedContext& c)
      : c_(c),
        b_(c.b),
        vector_(c.schedule.vector),
        dots_(make_accumulators(c, {.reductions = c.form.dots})),
        sums_(c, 1, vector_),
        all_(steps_over(c, c.profile.swept, vector_)),
        vectors_(c.end_vector - c.first_vector),
        scores_(c, c.form.type, c.geometry.positions_at_once()) {
    const std::int64_t positions = c.geometry.positions_at_once();
    for (const NodeId dot : c.form.dots)
      dot_arrays_.emplace_back(c, c.stage.types[dot].operands, positions);
    for (const NestedSum& sum : c.form.sums) {
      if (sum.is_wide)
        wide_.push_back({sum,
                         {c, c.form.type, positions},
                         {c, c.form.type, c.geometry.block_vectors() * vector_}});
    }
  }

  void emit() {
    const int steps = c_.schedule.block_t;
    for (const Wide& wide : wide_)
      wide.totals.clear(c_.index(c_.geometry.block_vectors()), vector_);
    Tuple initial = {sums_.identity()[0]};
    initial.resize(1 + c_.form.sums.size() - wide_.size(), b_.broadcast(number(0), vector_));
    const StepRange range = split_of(all_, c_.split, c_.schedule.splits, steps);
    const Partials totals = carry_through_loop(
        b_, Partials(c_.rows.size(), {&sums_, initial}), range.begin, range.end, steps,
        [&](Partials state, Expr first) {
          first_ = first;
          steps_ = min(range.end - first, steps);
          c_.profile.transposed_dots ? emit_transposed_dots_phase() : emit_dots_phase();
          std::vector<Expr> decays;
          for (std::size_t row = 0; row < state.size(); ++row)
            decays.push_back(emit_weights_phase(row, state[row].state));
          c_.profile.transposed_values ? emit_transposed_sums_phase(decays)
                                       : emit_sums_phase(decays);
          return state;
        });

    for (std::size_t row = 0; row < c_.rows.size(); ++row) {
      b_.when(c_.row_exists[row], [&] {
        Tuple state = totals[row].state;
        for (Expr& value : state) value = fold_lanes(ir::Op::add, value);
        b_.loop(c_.index(0), vectors_, 1, [&](Expr vector) {
          Tuple whole = state;
          for (const Wide& wide : wide_)
            whole.insert(whole.begin() + 1 + (&wide.sum - c_.form.sums.data()),
                         wide.totals.load(row, vector * vector_, vector_));
          c_.deliver(row, c_.first_vector + vector, whole, b_.truth(true));
        });
      });
    }
  }

 private:
  struct Wide {
    const NestedSum& sum;
    RowArray weights;
    RowArray totals;
  };

  Expr number(double value) const { return b_.number(c_.form.type, value); }

  // `step` counts from the first of this block of positions.
  Point step_point(Expr step) const {
    return locate(c_, c_.profile.swept, vector_, first_ + step, b_.truth(true));
  }
  Expr count_of(const Point& step) const {
    return step.count ? b_.cast(step.count, c_.interface.index_type()) : c_.index(vector_);
  }

  // So many of a vector's lanes, from `first` on. One past the end repeats the last.
  std::vector<Point> lanes_from(const Point& all, Expr first, int count) const {
    std::vector<Point> lanes;
    for (int k = 0; k < count; ++k)
      lanes.push_back(
          lane_of(all, all.count && k > 0 ? min(first + k, count_of(all) - 1) : first + k));
    return lanes;
  }

  // How many steps ahead the dots' loads are fetched.
  std::int64_t steps_ahead() const {
    return round_up(
        warpfold::ceil_div(c_.schedule.prefetch << 10, c_.profile.position_bytes() * vector_),
        c_.schedule.block_t);
  }

  // Fetches one position's loads at a vector of `dims`.
  void prefetch(const std::vector<NodeId>& loads, Expr step, Expr lane,
                const std::vector<int>& dims, Expr vector) const {
    if (c_.schedule.prefetch == 0) return;
    const bool gathers = std::ranges::any_of(
        loads, [&](NodeId id) { return !c_.stage.op.nodes[id].gathered.empty(); });
    // A gather's positions are loaded, so they must exist.
    const Point later = step_point(gathers ? min(first_ + step, all_.end - 1) - first_ : step);
    const Point position = lane_of(later, gathers ? min(lane, count_of(later) - 1) : lane);
    if (gathers) vector = min(vector, count_points(c_, dims, vector_) - 1);
    Values values(
        c_, extended(extended(c_.rows[0], position),
                     lane_of(locate(c_, dims, vector_, vector, b_.truth(true)), c_.index(0))));
    for (const NodeId id : loads)
      prefetch_tensor(c_, c_.stage.op.nodes[id].item, values.where(), values.gather_of(id));
  }

  // Fetches a later step of transposed loads, at one element of their other dims.
  void prefetch_transposed(const std::vector<NodeId>& loads, Expr step,
                           const Point& element) const {
    if (c_.schedule.prefetch == 0) return;
    const Point later = step_point(min(first_ + step + steps_ahead(), all_.end - 1) - first_);
    Values values(c_, extended(extended(c_.rows[0], lane_of(later, c_.index(0))), element));
    for (const NodeId id : loads)
      prefetch_tensor(c_, c_.stage.op.nodes[id].item, values.where(), values.gather_of(id));
  }

  int vectors_in_line() const {
    return std::max(kFullAlignment / (vector_ * c_.profile.element_bytes), 1);
  }

  // Takes this block's steps, `at_once` at a time. Only the ragged ones need masked loads.
  Partials over_steps(
      const Partials& zeros, int at_once,
      const std::function<Partials(const Partials&, Expr, const std::vector<Point>&)>& body) const {
    const Expr ragged = all_.ragged.id == all_.end.id ? steps_ : all_.ragged - first_;
    return reduce_steps(b_, zeros, {c_.index(0), steps_, ragged, c_.schedule.block_t}, {at_once, 1},
                        [&](const Partials& so_far, Expr step, bool guarded) {
                          std::vector<Point> positions;
                          for (int k = 0; k < (guarded ? 1 : at_once); ++k) {
                            positions.push_back(step_point(step + k));
                            if (!guarded) positions.back().count = {};
                          }
                          return body(so_far, step, positions);
                        });
  }

  // Adds these elements of the inner dims to the dots of all the block's positions.
  void add_to_dots(const StepRange& elements) const {
    over_steps({}, c_.schedule.tile_t, [&](const Partials& none, Expr step, const auto& positions) {
      const int count = static_cast<int>(positions.size());
      const Partials partials =
          emit_dots(c_, dots_, positions, elements, c_.index(0), [&](Expr element) {
            for (int k = 0; k < count; k += vectors_in_line())
              prefetch_transposed(c_.profile.dot_loads, step + k,
                                  locate(c_, c_.profile.inner, 1, element, b_.truth(true)));
          });
      auto next = partials.begin();
      for (std::size_t row = 0; row < c_.rows.size(); ++row) {
        for (int k = 0; k < count; ++k) {
          const Expr place = (step + k) * vector_;
          for (const RowArray& array : dot_arrays_)
            array.store(row, place, array.load(row, place, vector_) + (next++)->state[0], vector_);
        }
      }
      return none;
    });
  }

  // It reads a few rows of the transposed keys at a time. All at once would overflow a set of the
  // CPU's cache, since their stride is often a power of two.
  void emit_transposed_dots_phase() const {
    constexpr std::int64_t kRowsAtOnce = 8;
    const StepRange all = steps_over(c_, c_.profile.inner, 1);
    const std::int64_t run =
        std::clamp<std::int64_t>(all.most / kLongestDotChain, kRowsAtOnce, kLongestDotChain);
    for (const RowArray& array : dot_arrays_) array.clear(c_.index(c_.schedule.block_t), vector_);
    b_.loop(c_.index(0), all.end, run, [&](Expr first) {
      const Expr end =
          all.end.bounds().multiple % run == 0 ? first + run : min(first + run, all.end);
      add_to_dots({first, end, end, run});
    });
  }

  // Meanwhile it fetches the values, so that memory is busy in both of the long phases. Beside a
  // transposed phase, each fetches its own loads.
  void emit_dots_phase() const {
    const NestedProfile& p = c_.profile;
    const int at_once = c_.schedule.tile_t;
    const std::size_t rows_at_once = vector_ / at_once;
    b_.loop(c_.index(0), steps_, 1, [&](Expr step) {
      const Point all = step_point(step);
      b_.loop(c_.index(0), count_of(all), at_once, [&](Expr lane) {
        const std::vector<Point> positions = lanes_from(all, lane, at_once);
        const Partials partials = emit_dots(
            c_, dots_, positions, steps_over(c_, p.inner, vector_), c_.index(0), [&](Expr vector) {
              for (int k = 0; k < at_once; ++k) {
                if (p.is_transposed()) {
                  prefetch(p.dot_loads, step + steps_ahead(), lane + k, p.inner, vector);
                } else {
                  prefetch(p.value_loads, step + (steps_ahead() - c_.schedule.block_t), lane + k,
                           p.width, vector);
                }
              }
            });
        for (std::size_t d = 0; d < dots_.size(); ++d) {
          for (std::size_t row = 0; row < c_.rows.size(); row += rows_at_once) {
            const std::size_t rows = std::min(rows_at_once, c_.rows.size() - row);
            std::vector<Tuple> states;
            for (std::size_t k = 0; k < rows * at_once; ++k)
              states.push_back(partials[(row * at_once + k) * dots_.size() + d].state);
            const Expr totals = reduce_lanes(*dots_[d], states)[0];
            for (std::size_t k = 0; k < rows; ++k)
              dot_arrays_[d].store(row + k, step * vector_ + lane,
                                   b_.extract(totals, static_cast<int>(k) * at_once, at_once),
                                   at_once);
          }
        }
      });
    });
  }

  Values values_at(std::size_t row, Expr step, const Point& positions) const {
    Values values(c_, extended(c_.rows[row], positions));
    for (std::size_t d = 0; d < dots_.size(); ++d)
      values.set(c_.form.dots[d], dot_arrays_[d].load(row, step * vector_, vector_));
    return values;
  }

  // Updates the row's state, and returns the factor by which its earlier sums shrink.
  Expr emit_weights_phase(std::size_t row, Tuple& state) const {
    const Expr old_peak = state[0];
    const Expr none = sums_.identity()[0];
    const Partials largest = carry_through_loop(
        b_, {{&sums_, {b_.broadcast(old_peak, vector_)}}}, c_.index(0), steps_, 1,
        [&](Partials so_far, Expr step) {
          const Point positions = step_point(step);
          Values values = values_at(row, step, positions);
          const Expr score = select(lane_mask(c_, positions), sums_.score(values), none);
          scores_.store(row, step * vector_, score, vector_);
          so_far[0].state[0] = max(so_far[0].state[0], score);
          return so_far;
        });
    state[0] = fold_lanes(ir::Op::max, largest[0].state[0]);
    const Expr decay = sums_.exponential(old_peak, state[0]);

    const Partials zeros = {{&sums_, Tuple(state.size() - 1, b_.broadcast(number(0), vector_))}};
    const Tuple added =
        carry_through_loop(
            b_, zeros, c_.index(0), steps_, 1,
            [&](Partials so_far, Expr step) {
              const Point positions = step_point(step);
              Values values = values_at(row, step, positions);
              const Expr exponential =
                  sums_.exponential(scores_.load(row, step * vector_, vector_), state[0]);
              auto narrow = so_far[0].state.begin();
              auto wide = wide_.begin();
              for (const NestedSum& sum : c_.form.sums) {
                const Expr weight =
                    sum.shift ? exponential * sums_.weight(sum, values) : sums_.weight(sum, values);
                if (sum.is_wide) {
                  (wide++)->weights.store(row, step * vector_, weight, vector_);
                } else {
                  *narrow = *narrow + select(lane_mask(c_, positions), weight, number(0));
                  ++narrow;
                }
              }
              return so_far;
            })[0]
            .state;
    for (std::size_t k = 0; const NestedSum& sum : c_.form.sums) {
      if (sum.is_wide) continue;
      state[1 + k] = sum.shift ? fma(state[1 + k], decay, added[k]) : state[1 + k] + added[k];
      ++k;
    }
    return decay;
  }

  void add_to_totals(const Wide& wide, std::size_t row, Expr place, Expr own, Expr decay) const {
    const Expr earlier = wide.totals.load(row, place, own.lanes());
    wide.totals.store(row, place, wide.sum.shift ? fma(earlier, decay, own) : earlier + own,
                      own.lanes());
  }

  // Adds a term to each of a tile's sums. `point_of` gives a part's place along the sweep and the
  // width. A row's weight is `lanes` elements of its array, from `weight_at` on.
  void add_terms(Partials& sums, const std::function<Point(std::size_t part)>& point_of,
                 Expr weight_at, int lanes, Expr mask) const {
    const std::size_t rows = c_.rows.size();
    const std::size_t parts = c_.schedule.tile_e;
    for (std::size_t w = 0; w < wide_.size(); ++w) {
      std::vector<Expr> weights(rows);
      for (std::size_t k = 0; k < rows * parts; ++k) {
        // The side with fewer values stays in registers.
        const std::size_t row = rows <= parts ? k % rows : k / parts;
        const std::size_t part = rows <= parts ? k / rows : k % parts;
        if (!weights[row]) weights[row] = wide_[w].weights.load(row, weight_at, lanes);
        Values values(c_, extended(c_.rows[row], point_of(part)));
        Expr& sum = sums[w].state[row * parts + part];
        sum = select(mask, fma(weights[row], sums_.value(wide_[w].sum, values), sum), sum);
      }
    }
  }

  Partials zero_tile() const {
    const Tuple zeros(c_.rows.size() * c_.schedule.tile_e, b_.broadcast(number(0), vector_));
    return Partials(wide_.size(), {&sums_, zeros});
  }

  // The sums of these elements of the width, for each row. Each lane has those of some positions.
  Partials sum_over_steps(const std::vector<Point>& elements) const {
    return over_steps(
        zero_tile(), vectors_in_line(), [&](Partials so_far, Expr step, const auto& steps) {
          for (const Point& element : elements)
            prefetch_transposed(c_.profile.value_loads, step, element);
          for (const Point& positions : steps) {
            add_terms(
                so_far, [&](std::size_t part) { return extended(elements[part], positions); },
                step * vector_, vector_, lane_mask(c_, positions));
            step = step + 1;
          }
          return so_far;
        });
  }

  void emit_transposed_sums_phase(const std::vector<Expr>& decays) const {
    const int parts = c_.schedule.tile_e;
    b_.loop(c_.index(0), vectors_, 1, [&](Expr vector) {
      const Point all = c_.width_point(c_.first_vector + vector);
      b_.loop(c_.index(0), count_of(all), parts, [&](Expr lane) {
        const Partials added = sum_over_steps(lanes_from(all, lane, parts));
        for (std::size_t w = 0; w < wide_.size(); ++w) {
          auto first = added[w].state.begin();
          for (std::size_t row = 0; row < c_.rows.size(); ++row, first += parts)
            add_to_totals(wide_[w], row, vector * vector_ + lane, sum_lanes({first, first + parts}),
                          decays[row]);
        }
      });
    });
  }

  // Meanwhile it fetches what the next dots will load, or else the next values.
  void emit_sums_phase(const std::vector<Expr>& decays) const {
    const int parts = c_.schedule.tile_e;
    const std::size_t rows = c_.rows.size();
    const NestedProfile& p = c_.profile;
    const bool own = p.is_transposed();
    const std::int64_t lines = warpfold::ceil_div(
        own ? c_.geometry.width_vectors() : c_.geometry.inner_vectors(), vectors_in_line());
    const std::int64_t lines_at_once =
        warpfold::ceil_div(lines, warpfold::ceil_div(c_.geometry.width_vectors(), parts));
    b_.loop(c_.index(0), vectors_, parts, [&](Expr first_part) {
      const Expr first = c_.first_vector + first_part;
      const auto take_position = [&](Partials so_far, Expr step, Expr lane) {
        const Point position = lane_of(step_point(step), lane);
        // Over all the passes, the lines are fetched in the order that they lie in.
        for (int k = 0; k < lines_at_once; ++k) {
          const Expr visit =
              first_part / parts * c_.geometry.positions_at_once() + step * vector_ + lane;
          const Expr line = visit * lines_at_once + k;
          prefetch(own ? p.value_loads : p.dot_loads, line / (lines * vector_) + steps_ahead(),
                   line / lines % vector_, own ? p.width : p.inner,
                   line % lines * vectors_in_line());
        }
        add_terms(
            so_far,
            [&](std::size_t part) { return extended(position, c_.width_point(first + part)); },
            step * vector_ + lane, 1, b_.truth(true));
        return so_far;
      };
      const Partials added = carry_through_loop(
          b_, zero_tile(), c_.index(0), steps_, 1, [&](const Partials& outer, Expr step) {
            return carry_through_loop(b_, outer, c_.index(0), count_of(step_point(step)), 1,
                                      [&](const Partials& so_far, Expr lane) {
                                        return take_position(so_far, step, lane);
                                      });
          });
      for (std::size_t w = 0; w < wide_.size(); ++w) {
        for (std::size_t k = 0; k < rows * parts; ++k)
          add_to_totals(wide_[w], k / parts, (first_part + k % parts) * vector_, added[w].state[k],
                        decays[k / parts]);
      }
    });
  }

  const NestedContext& c_;
  Builder& b_;
  int vector_;
  Accumulators dots_;
  RescaledSums sums_;
  StepRange all_;
  Expr vectors_;  // Of the width, in this block.
  RowArray scores_;
  std::vector<RowArray> dot_arrays_;
  std::vector<Wide> wide_;
  Expr first_;  // The first step of the current block of positions, and how many it has.
  Expr steps_;
};

}  // namespace

void sweep_on_cpu(const NestedContext& c) { CpuSweep(c).emit(); }

}  // namespace warpfold::lowering

#include "lowering/tiled/loop_nest.hpp"

#include <algorithm>
#include <bit>

#include "base/numbers.hpp"
#include "lowering/cross_thread_reduction.hpp"
#include "lowering/lanes.hpp"
#include "lowering/split_results.hpp"
#include "lowering/tiled/byte_term.hpp"
#include "lowering/tiled/prefetch.hpp"
#include "lowering/tiled/row_vectors.hpp"
#include "lowering/tiled/tile.hpp"

namespace warpfold::lowering {
namespace {

// The kept dims, ending with the one that the results' vectors lie along.
std::vector<int> result_dims(const TiledGeometry& g) {
  std::vector<int> dims = g.profile.batch;
  for (const int side : g.result_side() == 0 ? std::array{1, 0} : std::array{0, 1}) {
    if (const std::optional<int> dim = g.profile.sides[side].dim) dims.push_back(*dim);
  }
  return dims;
}

void emit_epilogue(const Context& c, const Point& point, const Partials& totals, Expr predicate) {
  c.b.when(predicate, [&] {
    Values row(c, point);
    for (const Partial& total : totals) total.of->finish(total.state, row);
    for (const Output& output : c.stage.row_outputs) row.raw(output.value);
    for (const Output& output : c.stage.row_outputs)
      store_tensor(c, output.tensor, row.where(), row.value(output.value), c.b.truth(true));
  });
}

// Emits one block's work.
class TiledBlock {
 public:
  TiledBlock(const TiledContext& c, Expr split, SplitResults& results)
      : c_(c),
        b_(c.b),
        g_(c.geometry),
        split_(split),
        results_(results),
        accumulators_(make_accumulators(c, c.stage.separate.front())),
        steps_(split_of(all_steps(c), split, c.schedule.splits,
                        std::int64_t{c.schedule.group} * c.schedule.unroll)) {
    for (const int side : {0, 1}) {
      if (g_.stages(side)) staged_[side].emplace(c, side);
    }
    if (staged_[0] && steps_in_byte_term(g_) > 1) row_vectors_.emplace(c);
  }

  // Each thread has one tile, whose lines are spaced so that neighbouring threads have neighbouring
  // ones. The threads of a group take every group-th step.
  void emit_for_gpu() {
    const TiledSchedule& s = c_.schedule;
    CrossThreadReduction threads(c_, {.group = s.group,
                                      .rows = s.block_m * s.block_n,
                                      .shuffles = can_shuffle(c_.target, g_.threads())});
    const auto index = [&](Expr value) { return b_.cast(value, c_.interface.index_type()); };
    const int fastest = g_.along(0) ? 0 : 1;
    std::array<std::vector<TileLine>, 2> lines;
    for (const int side : {0, 1}) {
      const Expr own = index(side == fastest ? threads.row_in_block % g_.tiles(side)
                                             : threads.row_in_block / g_.tiles(fastest));
      for (int k = 0; k < g_.tile(side); ++k) {
        const Expr element = (own + k * g_.tiles(side)) * g_.lanes(side);
        lines[side].push_back(
            {c_.coordinate(side, c_.origin[side] + element, g_.lanes(side), g_.block_span(side)),
             c_.index(0), element});
      }
    }
    const Tile tile(c_, accumulators_, staged_, std::move(lines));
    const Expr member = index(threads.thread_in_row);
    const auto take_steps = [&](Partials state, Expr chunk, Expr first, int count, bool guarded) {
      for (int k = 0; k < count; ++k) {
        const Expr own = first + member + k * s.group;
        state = tile.absorb(std::move(state), chunk + own, own,
                            guarded ? chunk + own < steps_.end : Expr{});
      }
      return state;
    };

    const bool stages = staged_[0] || staged_[1];
    const std::int64_t unrolled = std::int64_t{s.group} * s.unroll;
    const std::int64_t whole = stages ? g_.chunk_steps() : unrolled;
    const Partials own = reduce_steps(
        b_, tile.identity(), steps_,
        {whole, stages ? whole : s.group, tile.longest_run(whole / s.group)},
        [&](const Partials& so_far, Expr chunk, bool guarded) {
          if (!stages)
            return take_steps(so_far, chunk, c_.index(0), guarded ? 1 : s.unroll, guarded);
          for (const int side : {0, 1}) {
            if (staged_[side])
              staged_[side]->fill(c_.origin[side], {chunk, steps_.end}, guarded,
                                  index(threads.thread));
          }
          b_.barrier();
          const Partials state = carry_through_loop(
              b_, so_far, c_.index(0), guarded ? min(steps_.end - chunk, whole) : c_.index(whole),
              guarded ? s.group : unrolled, [&](const Partials& inner, Expr first) {
                return take_steps(inner, chunk, first, guarded ? 1 : s.unroll, guarded);
              });
          b_.barrier();
          return state;
        });
    finish(tile, threads.all_reduce(own, {}), equal(member, 0));
  }

  // The loops are, from the outside: chunks of k, tiles of n, tiles of m, and steps.
  void emit_for_cpu() {
    const std::int64_t length = g_.chunk_steps();
    if (length == 0 || steps_.most <= length) return emit_chunk(steps_, false);
    // A split with no steps must still leave its identity.
    b_.loop(steps_.begin, max(steps_.end, steps_.begin + 1), length, [&](Expr first) {
      const Expr end = min(first + length, steps_.end);
      emit_chunk({first.named("chunk"), end,
                  steps_.ragged.id == steps_.end.id ? end : steps_.ragged, length},
                 true);
    });
  }

 private:
  void emit_chunk(const StepRange& chunk, bool has_others) {
    const auto extent = [&](int side) {
      return min(c_.size(side) - c_.origin[side], g_.block_span(side));
    };
    const std::int64_t height = g_.tile_span(0);
    if (staged_[0]) staged_[0]->fill(c_.origin[0], chunk, true, {});
    if (row_vectors_) fill_row_vectors(extent(0), chunk);
    b_.loop(c_.index(0), extent(1), g_.tile_span(1), [&](Expr column) {
      if (staged_[1]) staged_[1]->fill(c_.origin[1] + column, chunk, true, {});
      const auto tiles = [&](Expr begin, Expr end, int rows) {
        b_.loop(begin, end, std::int64_t{rows} * g_.lanes(0),
                [&](Expr row) { emit_tile({row, column}, rows, chunk, has_others); });
      };
      if (g_.along(0)) return tiles(c_.index(0), extent(0), g_.tile(0));
      // The last rows get a tile of just their height or, if that is not known, a tile each.
      const Expr whole = extent(0) / height * height;
      tiles(c_.index(0), whole, g_.tile(0));
      const std::optional<std::int64_t> size = c_.size(0).constant();
      const auto left =
          static_cast<int>(size ? *size % height : std::min<std::int64_t>(height - 1, 1));
      if (left > 0) tiles(whole, extent(0), left);
    });
  }

  // It evaluates the terms of the first column, of which only the stores remain.
  void fill_row_vectors(Expr rows, const StepRange& chunk) {
    const int steps = steps_in_byte_term(g_);
    b_.loop(c_.index(0), rows, 1, [&](Expr row) {
      const Tile tile(c_, accumulators_, staged_, cpu_lines({row, c_.index(0)}, 1, 1));
      const Expr whole = max(min(chunk.ragged, chunk.end) - chunk.begin, 0) / steps * steps;
      b_.loop(c_.index(0), whole, steps, [&](Expr step) {
        tile.absorb(tile.identity(), chunk.begin + step, step, {}, steps,
                    [&](Expr own) { return row_vectors_->storing(own, step); });
      });
    });
  }

  // `first` counts from the block's origin.
  std::array<std::vector<TileLine>, 2> cpu_lines(std::array<Expr, 2> first, int rows,
                                                 int columns) const {
    std::array<std::vector<TileLine>, 2> lines;
    for (const int side : {0, 1}) {
      const int lanes = g_.lanes(side);
      for (int k = 0; k < (side == 0 ? rows : columns); ++k) {
        const bool exists = k == 0 || (side == 0 && !g_.along(0));
        lines[side].push_back({c_.coordinate(side, c_.origin[side] + first[side] + k * lanes, lanes,
                                             exists ? lanes : g_.tile_span(side)),
                               side == 0 ? first[0] : c_.index(0), c_.index(k * lanes)});
      }
    }
    return lines;
  }

  void emit_tile(std::array<Expr, 2> first, int rows, const StepRange& chunk, bool has_others) {
    const Tile tile(c_, accumulators_, staged_, cpu_lines(first, rows, g_.tile(1)));
    const int unroll = c_.schedule.unroll;
    const Partials state = reduce_steps(
        b_, tile.identity(), chunk, {unroll, 1, tile.longest_run(unroll)},
        [&](Partials so_far, Expr step, bool guarded) {
          if (!guarded) prefetch_later_tile(c_, first, step);
          const int steps = guarded ? 1 : steps_in_byte_term(g_);
          for (int k = 0; k < (guarded ? 1 : unroll); k += steps) {
            const Expr staged_step = step - chunk.begin + k;
            std::function<RowVector(Expr)> of_row;
            if (row_vectors_ && !guarded)
              of_row = [&](Expr row) { return row_vectors_->loading(row, staged_step); };
            so_far = tile.absorb(std::move(so_far), step + k, staged_step,
                                 guarded ? b_.truth(true) : Expr{}, steps, of_row);
          }
          return so_far;
        });
    if (!has_others) return finish(tile, state, b_.truth(true));

    const Expr is_last = steps_.end <= chunk.end;
    const auto to_total = [&](const Partials& part, Expr is_first) {
      add_to_waiting(tile, first, 0, part, {is_first, is_last},
                     [&](const Partials& total) { finish(tile, total, b_.truth(true)); });
    };
    const std::int64_t run = std::int64_t{g_.chunks_in_run()} * g_.chunk_steps();
    const Expr done = chunk.begin - steps_.begin;
    if (g_.chunks_in_run() == 1) return to_total(state, equal(done, 0));
    add_to_waiting(tile, first, 1, state,
                   {equal(done % run, 0), is_last | equal(done % run, run - g_.chunk_steps())},
                   [&](const Partials& part) { to_total(part, done < run); });
  }

  struct Turn {
    Expr is_first;
    Expr is_last;
  };

  // Merges the part with what waits on the stack. After the last part the total goes to `deliver`,
  // and otherwise it waits in turn. Level 0 is for the whole of k, and 1 for a run of chunks.
  void add_to_waiting(const Tile& tile, std::array<Expr, 2> first, int level, const Partials& part,
                      Turn turn, const std::function<void(const Partials&)>& deliver) {
    const auto access = [&](Expr value, int number) {
      return waiting_access(waiting_[level], first, part, value, number);
    };
    const Partials total =
        merge(map_values(tile.identity(),
                         [&](Expr value, int number) {
                           return select(turn.is_first, value,
                                         b_.load(value.type(), access(value, number)));
                         }),
              part);
    b_.when(
        ~turn.is_last,
        [&] {
          map_values(total, [&](Expr value, int number) {
            b_.store(value, access(value, number));
            return value;
          });
        },
        [&] { deliver(total); });
  }

  // Where a value of a tile's state waits for the next chunk.
  ir::Access waiting_access(std::vector<int>& arrays, std::array<Expr, 2> first,
                            const Partials& state, Expr value, int number) {
    const int vector = c_.schedule.vector;
    const int columns = g_.tile(1);
    int values = 0;
    for (std::size_t a = 0; a < accumulators_.size(); ++a)
      values += static_cast<int>(state[a].state.size());
    const std::int64_t block_rows = std::int64_t{g_.tile(0)} * g_.tiles(0);
    if (number == std::ssize(arrays) && number < values)
      arrays.push_back(
          b_.add_shared(value.type().element, block_rows * columns * g_.tiles(1) * vector));
    const Expr row = first[1] / g_.tile_span(1) * block_rows + first[0] / g_.lanes(0);
    return {.shared = true,
            .array = arrays[number % values],
            .offset = ((row * columns + number / values) * vector).id,
            .alignment = std::min(value.type().bytes(), kFullAlignment)};
  }

  void finish(const Tile& tile, const Partials& state, Expr writes) {
    const std::size_t count = accumulators_.size();
    // The CPU reduces the lanes of several neighbours at once, which leaves their results in a
    // vector.
    const bool has_lanes = g_.along_k() && !c_.target.is_gpu();
    const std::size_t at_once = has_lanes ? c_.schedule.vector : 1;
    const int side = has_lanes ? g_.result_side() : 1;
    const std::vector<TileLine>& others = tile.lines(1 - side);
    const std::vector<TileLine>& own = tile.lines(side);
    const auto state_of = [&](std::size_t other, std::size_t line, std::size_t accumulator) {
      const std::size_t place =
          side == 1 ? other * own.size() + line : line * others.size() + other;
      return state[place * count + accumulator].state;
    };
    for (std::size_t other = 0; other < others.size(); ++other) {
      for (std::size_t first = 0; first < own.size(); first += at_once) {
        const std::size_t width = std::min(at_once, own.size() - first);
        Partials totals;
        for (std::size_t a = 0; a < count; ++a) {
          std::vector<Tuple> states;
          for (std::size_t k = 0; k < width; ++k) states.push_back(state_of(other, first + k, a));
          totals.push_back({accumulators_[a].get(),
                            has_lanes ? reduce_lanes(*accumulators_[a], states) : states[0]});
        }
        Point point = extended(extended(c_.batch, others[other].coordinate), own[first].coordinate);
        if (width > 1) {
          point.lanes = static_cast<int>(std::bit_ceil(width));
          const Expr left = own.back().coordinate.exists.constant() == 1
                                ? c_.index(width)
                                : c_.size(side) - point.coordinates.back();
          point.count = b_.cast(min(left, width), DType::i32);
        }
        const Expr predicate =
            writes & others[other].coordinate.exists & own[first].coordinate.exists;
        if (c_.schedule.splits == 1) {
          emit_epilogue(c_, point, totals, predicate);
        } else {
          results_.save(c_, point, split_, flatten(totals), predicate);
        }
      }
    }
  }

  const TiledContext& c_;
  Builder& b_;
  const TiledGeometry& g_;
  Expr split_;
  SplitResults& results_;
  Accumulators accumulators_;
  StepRange steps_;
  StagedSides staged_;
  std::optional<RowVectors> row_vectors_;
  std::array<std::vector<int>, 2>
      waiting_;  // By level, an array for each value of one output's state.
};

}  // namespace

void add_stage(const TiledGeometry& geometry, Interface& interface, ir::Program& program) {
  const TiledProfile& p = geometry.profile;
  const int splits = geometry.schedule.splits;
  SplitResults results(result_dims(geometry), splits);
  add_kernel(program, p.target, geometry.threads(), [&](Builder& b) {
    const Context c{p.stage, p.target, interface, b};
    // Blocks that share the larger operand run one after another.
    CountFormula grid{.multiplier = splits};
    for (const int d : p.batch) grid.factors.push_back({d});
    for (const int side : {1, 0}) {
      if (p.sides[side].dim)
        grid.factors.push_back({*p.sides[side].dim, geometry.block_span(side)});
    }
    return for_each_block(c, grid, [&](const BlockOrigin& origin) {
      const TiledContext tiled{
          c,
          geometry,
          batch_point(c, p.batch, origin),
          {p.m().dim ? origin.starts.back() : c.index(0), origin.starts[p.batch.size()]}};
      TiledBlock block(tiled, origin.split, results);
      p.target.is_gpu() ? block.emit_for_gpu() : block.emit_for_cpu();
    });
  });
  if (splits == 1) return;

  add_kernel(program, p.target, merge_threads(p.target), [&](Builder& b) {
    const Context c{p.stage, p.target, interface, b};
    const Accumulators accumulators = make_accumulators(c, p.stage.separate.front());
    const auto load = [&](const Point& point, Expr split) {
      Partials partials;
      for (const auto& accumulator : accumulators) partials.push_back(identity_of(*accumulator, 1));
      const Tuple values = results.load(c, point, split);
      return map_values(partials, [&](Expr, int number) { return values[number]; });
    };
    return merge_splits(
        c, {result_dims(geometry), splits, load, std::bind_front(emit_epilogue, std::cref(c))});
  });
}

}  // namespace warpfold::lowering

#include "lowering/rowwise/loop_nest.hpp"

#include <algorithm>

#include "base/numbers.hpp"
#include "lowering/grid.hpp"
#include "lowering/rowwise/sweep_emitter.hpp"
#include "lowering/rowwise/tile_loops.hpp"
#include "lowering/streaming.hpp"

namespace warpfold::lowering {
namespace {

// How many loads of partial results a thread has in flight at once.
constexpr int kPartialsAtOnce = 8;

// With reduce=grid each sweep is a kernel, which leaves each split's partial result in scratch
// memory. Later kernels combine those in a fixed order, so that no result depends on timing.
using Scratch = std::vector<std::vector<int>>;  // By sweep: a buffer for each value of the state.

ThreadGroups thread_groups(const Geometry& g) {
  const Schedule& s = g.schedule;
  const auto joins = std::ranges::count_if(g.sweeps(), [](const Sweep& sweep) {
    return !sweep.reductions.empty() || !sweep.pairs.empty();
  });
  return {.group = s.group,
          .rows = g.profile.target.is_gpu() ? s.rows : 1,
          .shuffles = s.combine == Combine::shuffle,
          .rows_fastest = g.rows_fastest(),
          .lanes = g.row_lanes(),
          .cluster = s.reduce == Reduce::cluster ? s.splits : 1,
          .cluster_parts = g.cluster_parts(),
          .cluster_joins = static_cast<int>(joins)};
}

// Emits one kernel, which runs the sweeps from `first` up to `end`. It reads the results of earlier
// sweeps from scratch memory.
class LoopNest {
 public:
  LoopNest(const RowContext& c, Scratch& scratch, std::size_t first, std::size_t end)
      : c_(c),
        b_(c.b),
        scratch_(scratch),
        first_(first),
        end_(end),
        splits_(first == end ? 1 : c.schedule.splits),
        cross_thread_(c, thread_groups(c.geometry)) {}

  CountFormula build() {
    const Schedule& schedule = c_.schedule;
    CountFormula formula = tile_formula();
    formula.per_block = std::int64_t{schedule.rows} * schedule.rows_per_thread;
    formula.multiplier = splits_;
    if (c_.geometry.profile.rows == 0) {
      cross_thread_.await_cluster();
      return formula;
    }

    tiles_ = count_points(c_, c_.stage.kept, c_.geometry.row_lanes());
    const Expr blocks = ceil_div(tiles_, formula.per_block) * splits_;
    const std::int64_t cap = c_.geometry.block_cap();
    const Expr id = b_.special(ir::Op::block_id, c_.target.is_gpu() ? DType::i32 : DType::i64);
    const Expr block = b_.cast(b_.assume(id, {0, std::min(blocks.bounds().most, cap) - 1}),
                               c_.interface.index_type());
    if (!c_.target.is_gpu()) {
      build_on_cpu(block, blocks);
      return formula;
    }
    if (blocks.bounds().most <= cap) {
      build_block(block);
      cross_thread_.await_cluster();
      return formula;
    }
    cross_thread_.await_cluster();
    b_.loop(block, blocks, cap, [&](Expr each) {
      cross_thread_.begin_round(each / cap);
      build_block(each.named("block"));
      cross_thread_.end_round(each + cap < blocks);
    });
    formula.cap = cap;
    return formula;
  }

 private:
  CountFormula tile_formula() const {
    CountFormula formula;
    for (const int d : c_.stage.kept)
      formula.factors.push_back({d, d == c_.stage.kept.back() ? c_.geometry.row_lanes() : 1});
    return formula;
  }

  // A CPU thread takes consecutive tiles. Unless blocks split rows, it takes those of all its
  // blocks in one loop.
  void build_on_cpu(Expr block, Expr blocks) {
    const int per_block = c_.schedule.rows * c_.schedule.rows_per_thread;
    split_ = (block % splits_).named("split");
    const Expr first = block / splits_ * per_block;
    const auto body = [&](const std::vector<RowTile>& tiles) { build_tiles(tiles); };
    if (splits_ > 1 && c_.schedule.rows == 1) return body(consecutive_tiles(c_, first, tiles_));
    Expr end = first + per_block;
    if (splits_ == 1) {
      const Expr last =
          b_.assume(b_.special(ir::Op::block_end, DType::i64), {1, blocks.bounds().most});
      end = b_.cast(last, c_.interface.index_type()) * per_block;
    }
    loop_over_tiles(c_, first, min(end, tiles_), tiles_, body);
  }

  // Neighbouring threads of a GPU take neighbouring tiles.
  void build_block(Expr block) {
    const int rows = c_.schedule.rows;
    split_ = (block % splits_).named("split");
    const Expr first = block / splits_ * (rows * c_.schedule.rows_per_thread);
    const Expr tile = first + b_.cast(cross_thread_.row_in_block, c_.interface.index_type());
    if (rows == 1) return build_rows(tile, rows, true);
    // Threads with no row may skip the work, unless a shuffle or a barrier waits for them.
    const bool whole_warp =
        c_.schedule.reduce == Reduce::warp && c_.schedule.combine == Combine::shuffle;
    if (c_.schedule.group > 1 && !whole_warp) return build_rows(tile, rows, false);
    b_.when(tile < tiles_, [&] { build_rows(tile, rows, true); });
  }

  void build_rows(Expr first_tile, int spacing, bool first_exists) {
    std::vector<RowTile> tiles;
    const int each = c_.schedule.rows_per_thread;
    const bool all_exist = first_exists && tiles_.bounds().multiple % (each * spacing) == 0;
    for (int k = 0; k < each; ++k) {
      const Expr tile = first_tile + k * spacing;
      const Expr exists = all_exist || (first_exists && k == 0) ? b_.truth(true) : tile < tiles_;
      tiles.push_back({tile.named("tile"),
                       locate(c_, c_.geometry.tile_dims(), c_.geometry.row_lanes(), tile, exists)});
    }
    build_tiles(tiles);
  }

  void build_tiles(const std::vector<RowTile>& at_once) {
    std::vector<Values> rows;
    std::vector<Expr> tiles;
    for (const auto& [number, point] : at_once) {
      tiles.push_back(number);
      rows.emplace_back(c_, point);
    }

    const std::vector<Sweep>& sweeps = c_.geometry.sweeps();
    Prefetcher prefetcher(c_, rows, tiles, tiles_);
    SweepEmitter emitter(c_, cross_thread_, split_, rows, prefetcher);
    busy_splits_.clear();
    for (std::size_t k = 0; k < rows.size(); ++k) busy_splits_.push_back(emitter.busy_splits(k));
    for (std::size_t sweep = 0; sweep < end_; ++sweep) {
      const Accumulators accumulators = make_accumulators(c_, sweeps[sweep]);
      Partials partials = sweep < first_ ? restore(sweep, accumulators, rows, tiles)
                                         : emitter.emit(sweep, accumulators);
      if (c_.geometry.preloads() && sweep + 2 == sweeps.size()) emitter.preload();
      partials = cross_thread_.all_reduce(std::move(partials), split_);
      if (c_.schedule.reduce == Reduce::grid && sweep >= first_ && !partials.empty())
        return save(partials, rows, tiles);
      for (std::size_t i = 0; i < partials.size(); ++i)
        partials[i].of->finish(partials[i].state, rows[i / accumulators.size()]);
    }
    // All the loads come before the stores, as an output may be an input.
    for (Values& row : rows) {
      for (const Output& output : c_.stage.row_outputs) row.raw(output.value);
    }
    for (Values& row : rows) {
      for (const Output& output : c_.stage.row_outputs) {
        store_tensor(c_, output.tensor, row.where(), row.value(output.value),
                     equal(cross_thread_.thread_in_row, 0) & equal(split_, 0));
      }
    }
  }

  // The layout puts the partial results of neighbouring threads side by side.
  ir::Access partial_access(int parameter, DType type, Expr tile, Expr split,
                            Expr predicate) const {
    const int lanes = c_.geometry.row_lanes();
    const Expr place =
        c_.geometry.rows_fastest() ? split * tiles_ + tile : tile * c_.schedule.splits + split;
    return {.array = parameter,
            .offset = (place * lanes).id,
            .predicate = predicate.id,
            .alignment = std::min(lanes * size_of(type), kFullAlignment)};
  }

  void save(const Partials& partials, const std::vector<Values>& rows,
            const std::vector<Expr>& tiles) {
    const int lanes = c_.geometry.row_lanes();
    std::size_t per_row = 0;
    for (const Partial& partial : partials) per_row += partial.state.size();
    per_row /= rows.size();
    std::vector<int>& buffers = scratch_.emplace_back();
    map_values(partials, [&](Expr value, int number) {
      const DType type = value.type().element;
      const std::size_t row = number / per_row;
      if (row == 0)
        buffers.push_back(c_.interface.add_scratch(
            type, tile_formula(), std::int64_t{c_.schedule.splits} * lanes, "partials"));
      const Expr writes = rows[row].row().valid & equal(cross_thread_.thread_in_row, 0) &
                          (split_ < busy_splits_[row]);
      b_.store(b_.broadcast(value, lanes),
               partial_access(buffers[number % per_row], type, tiles[row], split_, writes));
      return value;
    });
  }

  // Loads and merges this thread's share of the partial results that an earlier kernel saved.
  Partials restore(std::size_t sweep, const Accumulators& accumulators,
                   const std::vector<Values>& rows, const std::vector<Expr>& tiles) {
    const int lanes = c_.geometry.row_lanes();
    const int splits = c_.schedule.splits;
    const int group = c_.schedule.group;
    const std::vector<int>& buffers = scratch_[sweep];
    Partials identities;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (const auto& accumulator : accumulators)
        identities.push_back({accumulator.get(), accumulator->identity()});
    }
    const std::int64_t iterations = warpfold::ceil_div(splits, group);
    const auto batch = [&](Expr first) {
      std::vector<Partials> loaded;
      for (int k = 0; k < std::min<std::int64_t>(iterations, kPartialsAtOnce); ++k) {
        const Expr split =
            (first + k) * group + b_.cast(cross_thread_.thread_in_row, c_.interface.index_type());
        loaded.push_back(map_values(identities, [&](Expr identity, int number) {
          const DType type = identity.type().element;
          const std::size_t row = number / buffers.size();
          const ir::Access place =
              partial_access(buffers[number % buffers.size()], type, tiles[row], split,
                             rows[row].row().valid & (split < busy_splits_[row]));
          return select(split < busy_splits_[row], b_.load({type, lanes}, place), identity);
        }));
      }
      return fold_pairwise(loaded, merge);
    };
    if (iterations <= kPartialsAtOnce) return batch(c_.index(0));

    std::vector<Expr> variables;
    map_values(identities, [&](Expr identity, int) {
      return variables.emplace_back(b_.declare(b_.broadcast(identity, lanes)));
    });
    const auto so_far = [&] {
      return map_values(identities, [&](Expr, int number) { return b_.read(variables[number]); });
    };
    b_.loop(c_.index(0), c_.index(iterations), kPartialsAtOnce, [&](Expr first) {
      const Partials loaded = batch(first);
      map_values(merge(so_far(), loaded), [&](Expr value, int number) {
        b_.assign(variables[number], value);
        return value;
      });
    });
    return so_far();
  }

  const RowContext& c_;
  Builder& b_;
  Scratch& scratch_;
  std::size_t first_;
  std::size_t end_;
  int splits_;
  CrossThreadReduction cross_thread_;
  Expr tiles_;
  Expr split_;
  std::vector<Expr> busy_splits_;  // By row. Splits past this count save no partial result.
};

}  // namespace

void add_stage(const Geometry& geometry, Interface& interface, ir::Program& program) {
  const Schedule& schedule = geometry.schedule;
  const Target& target = geometry.profile.target;
  const CacheHints hints{schedule.stream == Streaming::loads || schedule.stream == Streaming::both,
                         schedule.stream >= Streaming::stores, geometry.has_bulky_row_outputs()};
  const Stage& stage = geometry.profile.stage;
  Geometry unstreamed = geometry;
  unstreamed.schedule.stream = Streaming::none;
  Scratch scratch;
  const auto add_sweeps = [&](std::size_t first, std::size_t end) {
    add_kernel(program, target, geometry.threads(), [&](Builder& builder) {
      if (schedule.reduce == Reduce::cluster) builder.kernel().cluster = schedule.splits;
      std::map<int, StoreRedirect> redirects;
      const Context context{stage, target, interface, builder, hints, &redirects};
      CountFormula blocks;
      const auto emit = [&](CacheHints used) {
        RowContext c{context, used.stores == hints.stores ? geometry : unstreamed};
        c.hints = used;
        blocks = LoopNest(c, scratch, first, end).build();
      };
      // Split rows are long, and a second copy of their code would need scratch memory of its own.
      if (schedule.splits > 1) {
        emit(hints);
      } else {
        stream_where_it_pays(context, geometry.row_lanes() > 1 ? stage.kept : stage.reduced, emit);
      }
      return blocks;
    });
    std::vector<CountFormula>& work = program.plan.launches.back().work;
    work = estimate_row_work(stage, static_cast<int>(end - first), geometry.row_lanes());
    if (first == end && first > 0) work.erase(work.begin());  // It only merges the splits' results.
  };

  const std::vector<Sweep>& sweeps = geometry.sweeps();
  if (schedule.reduce != Reduce::grid) return add_sweeps(0, sweeps.size());
  for (std::size_t sweep = 0; sweep < sweeps.size(); ++sweep) add_sweeps(sweep, sweep + 1);
  if (scratch.size() == sweeps.size()) add_sweeps(sweeps.size(), sweeps.size());
}

}  // namespace warpfold::lowering

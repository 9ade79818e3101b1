#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lowering/rowwise/prefetch.hpp"
#include "lowering/rowwise/row_partition.hpp"
#include "lowering/rowwise/write_combining.hpp"

// Emits the inner loops of row-wise kernels: a thread's pass over its part of each row, with
// unrolling, and the saving of values between sweeps.
namespace warpfold::lowering {

// Emits the sweeps over the rows that one thread handles at once. Call it for each sweep in order.
class SweepEmitter {
 public:
  // `split` numbers the block among those that share a row. `rows` has the computed values of each
  // of the thread's tiles, where a tile is one row or a vector of rows.
  SweepEmitter(const RowContext& c, const CrossThreadReduction& cross_thread, Expr split,
               std::vector<Values>& rows, Prefetcher& prefetcher);

  // Emits the sweep and the stores of its outputs. Returns the thread's partial results tile by
  // tile, one for each accumulator, with a lane for each row of a tile.
  Partials emit(std::size_t sweep, const Accumulators& accumulators);

  // Issues the loads that only the last sweep needs, so that they overlap the cross-thread
  // reduction.
  void preload();

  // How many of the blocks that share the row have any of its elements.
  Expr busy_splits(std::size_t row) const { return partitions_[row].busy_splits; }

 private:
  // The state of each row's accumulators. One is absent until it has had an element, so that
  // straight-line code need not start from the identity.
  using State = std::vector<std::optional<Tuple>>;

  using StatefulBody = std::function<void(State&, Expr counter)>;

  // One element, or one vector of them, along a row.
  struct Visit {
    Point step;
    Expr iteration;  // Null in the unaligned head and tail, which are peeled off.
  };

  const Sweep& sweep() const { return c_.geometry.sweeps()[sweep_]; }
  int state_lanes() const;  // The accumulators' vector width.
  Partials to_partials(const State& state) const;

  Expr offset_of(Expr iteration) const;
  void emit_runs(State& state);
  void emit_run(State& state);  // Or the whole row, if it is not swept in runs.
  Point in_run(const Point& step) const;
  void add_apart(State& state, const std::function<void(State&)>& emit_part);
  void emit_body(State& state);
  void emit_loop(State& state, Expr begin, Expr end, int unroll, bool guarded);
  void emit_chunked_loop(State& state, Expr begin, Expr end, int step, const StatefulBody& body);
  void emit_stateful_loop(State& state, Expr begin, Expr end, std::int64_t step,
                          const StatefulBody& body);
  void emit_iterations(State& state, Expr first, std::int64_t count, bool guarded);
  void visit(State& state, const std::vector<std::vector<Visit>>& visits);  // By tile.
  void fetch(NodeId id, Values& values, std::size_t row, const Visit& visit);
  void save_carried(Values& values, std::size_t row, const Visit& visit);
  ir::Access carried_access(NodeId id, std::size_t row, const Visit& visit);
  bool is_carried(NodeId id, const Visit& visit) const;
  void add_terms(std::vector<Term>& terms, Values& values, const Accumulator& accumulator);

  const RowContext& c_;
  const CrossThreadReduction& cross_thread_;
  std::vector<Values>& rows_;
  Prefetcher& prefetcher_;
  std::vector<RowPartition> partitions_;
  std::optional<Point> run_;  // The outer dims of the run that is being emitted.
  std::size_t sweep_ = 0;
  const Accumulators* accumulators_ = nullptr;
  WriteCombining combining_;               // Whether and how the CPU gathers its streaming stores.
  std::optional<WriteCombiner> combiner_;  // Only in the last sweep, which stores all the outputs.

  // The shared array in which keep=shared saves a node's values.
  struct CarriedArray {
    int array = 0;
    std::size_t sweep = 0;  // The sweep that fills it.
  };
  std::map<NodeId, CarriedArray> carried_;
};

}  // namespace warpfold::lowering

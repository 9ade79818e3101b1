#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lowering/rowwise/prefetch.hpp"
#include "lowering/rowwise/row_partition.hpp"
#include "lowering/rowwise/write_combining.hpp"

namespace warpfold::lowering {

// Takes one thread along its rows, once for each sweep.
class SweepEmitter {
 public:
  SweepEmitter(const Context& c, const CrossThreadReduction& cross_thread, Expr split,
               std::vector<Values>& rows, Prefetcher& prefetcher);

  // Stores the sweep's outputs. Gives the thread's partials: row by row, one for each accumulator,
  // with a lane for each row of a tile.
  Partials walk(std::size_t sweep, const Accumulators& accumulators);

  // Issues the loads that only the last sweep needs, so that they arrive during a join.
  void preload();

  Expr busy_splits(std::size_t row) const { return partitions_[row].busy_splits; }

 private:
  // Absent until something has been absorbed, which spares straight-line code the identities.
  using State = std::vector<std::optional<Tuple>>;

  struct Visit {
    Point step;
    Expr turn;  // Absent at an edge.
  };

  const Sweep& sweep() const { return c_.geometry.sweeps()[sweep_]; }
  int state_lanes() const;
  Partials settle(const State& state) const;

  Expr offset_of(Expr turn) const;
  void walk_body(State& state);
  void walk_loop(State& state, Expr begin, Expr end, int width, bool guarded);
  void carry(State& state, Expr begin, Expr end, std::int64_t step,
             const std::function<void(State&, Expr)>& body);
  void take_turns(State& state, Expr first, std::int64_t count, bool guarded);
  void visit(State& state, const std::vector<std::vector<Visit>>& visits);
  void fetch(NodeId id, Values& values, std::size_t row, const Visit& visit);
  void set_aside(Values& values, std::size_t row, const Visit& visit);
  ir::Access kept_place(NodeId id, std::size_t row, const Visit& visit);
  bool is_kept(NodeId id, const Visit& visit) const;
  void add_terms(std::vector<Term>& terms, Values& values, const Accumulator& accumulator);

  const Context& c_;
  const CrossThreadReduction& cross_thread_;
  std::vector<Values>& rows_;
  Prefetcher& prefetcher_;
  std::vector<RowPartition> partitions_;
  std::size_t sweep_ = 0;
  const Accumulators* accumulators_ = nullptr;
  WriteCombining combining_;
  std::optional<WriteCombiner> combiner_;  // In the last sweep, which has all the outputs.

  struct Kept {
    int array = 0;
    std::size_t sweep = 0;  // That fills it.
  };
  std::map<NodeId, Kept> kept_;
};

}  // namespace warpfold::lowering

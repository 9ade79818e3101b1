#include "lowering/rowwise/sweep_emitter.hpp"

#include <algorithm>

#include "lowering/grid.hpp"
#include "lowering/lanes.hpp"
#include "lowering/reduction_loop.hpp"
#include "lowering/rowwise/approximate_exp.hpp"

namespace warpfold::lowering {
namespace {

// A longer chain of additions is summed in chunks of this many, to limit rounding error.
constexpr std::int64_t kLongestChain = 64;

}  // namespace

SweepEmitter::SweepEmitter(const RowContext& c, const CrossThreadReduction& cross_thread,
                           Expr split, std::vector<Values>& rows, Prefetcher& prefetcher)
    : c_(c),
      cross_thread_(cross_thread),
      rows_(rows),
      prefetcher_(prefetcher),
      combining_(find_write_combining(c.geometry)) {
  for (const Values& row : rows) partitions_.emplace_back(c, cross_thread, split, row.row());
}

// A GPU thread reduces a vector's lanes at each step. The CPU keeps a vector of states to the end.
int SweepEmitter::state_lanes() const {
  return c_.geometry.row_lanes() * (c_.target.is_gpu() ? 1 : c_.geometry.step_lanes());
}

Partials SweepEmitter::to_partials(const State& state) const {
  Partials partials;
  for (std::size_t i = 0; i < state.size(); ++i) {
    const Accumulator& accumulator = *(*accumulators_)[i % accumulators_->size()];
    partials.push_back({&accumulator, state[i] ? *state[i] : accumulator.identity()});
  }
  return map_values(partials,
                    [&](Expr value, int) { return c_.b.broadcast(value, state_lanes()); });
}

Partials SweepEmitter::emit(std::size_t sweep_number, const Accumulators& accumulators) {
  sweep_ = sweep_number;
  accumulators_ = &accumulators;
  std::vector<NodeId> needed = sweep().nodes;
  for (const auto& accumulator : accumulators) {
    for (const auto& [operand, type] : accumulator->operands) needed.push_back(operand);
  }
  for (const Output& output : sweep().outputs) needed.push_back(output.value);
  for (Values& row : rows_) {
    row.approximate_exps = find_approximate_exps(c_.geometry, sweep());
    row.hoist(needed);
  }

  State state(rows_.size() * accumulators.size());
  if (c_.stage.size(c_.stage.reduced) > 0) {
    if (sweeps_in_runs(c_)) {
      emit_runs(state);
    } else {
      emit_run(state);
    }
  }

  Partials partials = to_partials(state);
  for (int lanes = state_lanes() / 2; lanes >= c_.geometry.row_lanes(); lanes /= 2) {
    const auto half = [&](int first) {
      return map_values(partials,
                        [&](Expr value, int) { return c_.b.extract(value, first, lanes); });
    };
    const Partials low = half(0);
    partials = merge(low, half(lanes));
  }
  return partials;
}

void SweepEmitter::emit_run(State& state) {
  std::vector<std::vector<Visit>> edges(rows_.size());
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    for (const Point& edge : partitions_[row].edges) {
      const Visit& at = edges[row].emplace_back(in_run(edge));
      // The edges' loads are issued now, so that they arrive while the body is read.
      Values early(rows_[row], at.step, true);
      for (const NodeId id : sweep().nodes) fetch(id, early, row, at);
    }
  }
  if (combining_.parts == WriteCombining::Parts::steps && !sweep().outputs.empty())
    combiner_.emplace(c_, combining_, offset_of(c_.index(0)));
  emit_body(state);
  if (combiner_) combiner_->close(offset_of(partitions_[0].iterations));
  visit(state, edges);
}

void SweepEmitter::emit_runs(State& state) {
  const std::vector<int> outer(c_.stage.reduced.begin(), c_.stage.reduced.end() - 1);
  emit_chunked_loop(state, c_.index(0), count_points(c_, outer, 1), 1, [&](State& total, Expr run) {
    run_ = locate(c_, outer, 1, run, c_.b.truth(true));
    add_apart(total, [&](State& own) { emit_run(own); });
  });
}

Point SweepEmitter::in_run(const Point& step) const { return run_ ? extended(*run_, step) : step; }

// Reduces a part of the row from nothing, and then merges it, which limits rounding error.
void SweepEmitter::add_apart(State& state, const std::function<void(State&)>& emit_part) {
  State part(state.size());
  emit_part(part);
  const Partials merged = merge(to_partials(state), to_partials(part));
  std::ranges::transform(merged, state.begin(), &Partial::state);
}

// The last sweep finds these values in scope, and does not load them again.
void SweepEmitter::preload() {
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    const RowPartition& partition = partitions_[row];
    std::vector<Point> steps = partition.edges;
    for (std::int64_t iteration = 0; iteration < partition.iterations.bounds().most; ++iteration)
      steps.push_back(partition.step(c_.index(iteration), true));
    for (const Point& step : steps) {
      Values values(rows_[row], step, true);
      for (const NodeId id : c_.geometry.late_loads()) values.raw(id);
    }
  }
}

// The offset at which that iteration's elements begin in the write-combined outputs.
Expr SweepEmitter::offset_of(Expr iteration) const {
  return tensor_offset(c_, combining_.tensors[0], {rows_[0].row()}) +
         min(iteration, partitions_[0].iterations) *
             c_.stage.problem.dims[c_.stage.kept.back()].size;
}

void SweepEmitter::emit_body(State& state) {
  Expr sure = partitions_[0].least_iterations;
  Expr iterations = partitions_[0].iterations;
  for (const RowPartition& partition : partitions_) {
    sure = partition.least_iterations.id == sure.id ? sure : min(sure, partition.least_iterations);
    iterations = partition.iterations.id == iterations.id ? iterations
                                                          : max(iterations, partition.iterations);
  }
  if (c_.geometry.keep() == Keep::registers)
    return emit_iterations(state, c_.index(0), iterations.bounds().most, true);

  // Unrolled batches that every thread has in full need no guards. The remainder is straight-line
  // code if it is short for every row, and otherwise a second loop.
  const int unroll = c_.schedule.unroll;
  const std::int64_t whole = sure.bounds().least / unroll * unroll;
  if (const std::int64_t left = iterations.bounds().most - whole; left <= unroll + 1) {
    emit_loop(state, c_.index(0), c_.index(whole), unroll, false);
    return emit_iterations(state, c_.index(whole), left, true);
  }
  const Expr done = sure / unroll * unroll;
  emit_loop(state, c_.index(0), done, unroll, false);
  // The last split may end long before the others, so this guarded loop may be long too.
  emit_loop(state, done, iterations, c_.target.is_gpu() ? unroll : 1, true);
}

void SweepEmitter::emit_loop(State& state, Expr begin, Expr end, int unroll, bool guarded) {
  const auto batch = [&](State& inner, Expr iteration) {
    emit_iterations(inner, iteration, unroll, guarded);
  };
  // A guarded loop is long only where a thread's segments differ in length.
  if (guarded && (!c_.stage.rows.segment || rows_.size() == 1))
    return emit_stateful_loop(state, begin, end, unroll, batch);
  emit_chunked_loop(state, begin, end, unroll, batch);
}

void SweepEmitter::emit_chunked_loop(State& state, Expr begin, Expr end, int step,
                                     const StatefulBody& body) {
  const std::int64_t chunk = kLongestChain * step;
  const bool rounds = std::ranges::any_of(
      *accumulators_, [](const auto& accumulator) { return accumulator->rounds(); });
  if (!rounds || end.bounds().most <= chunk)
    return emit_stateful_loop(state, begin, end, step, body);
  emit_stateful_loop(state, begin, end, chunk, [&](State& outer, Expr first) {
    add_apart(outer, [&](State& inner) {
      emit_stateful_loop(inner, first, min(first + chunk, end), step, body);
    });
  });
}

// Emits a loop that carries the accumulators' state from each iteration to the next.
void SweepEmitter::emit_stateful_loop(State& state, Expr begin, Expr end, std::int64_t step,
                                      const StatefulBody& body) {
  if (ir::decide(ir::Op::less, begin.bounds(), end.bounds()) == false) return;
  // One iteration need not start from the identity.
  if (begin.constant() && end.constant() && *end.constant() - *begin.constant() <= step)
    return body(state, begin);
  const Partials result = carry_through_loop(
      c_.b, to_partials(state), begin, end, step, [&](const Partials& so_far, Expr counter) {
        std::ranges::transform(so_far, state.begin(), &Partial::state);
        body(state, counter);
        return to_partials(state);
      });
  std::ranges::transform(result, state.begin(), &Partial::state);
}

void SweepEmitter::emit_iterations(State& state, Expr first, std::int64_t count, bool guarded) {
  std::vector<std::vector<Visit>> visits(rows_.size());
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    for (std::int64_t k = 0; k < count; ++k)
      visits[row].push_back({in_run(partitions_[row].step(first + k, guarded)), first + k});
  }
  if (!combiner_) return visit(state, visits);
  combiner_->fill(offset_of(first), offset_of(first + count), [&] { visit(state, visits); });
}

void SweepEmitter::visit(State& state, const std::vector<std::vector<Visit>>& visits) {
  // All the loads come first, so that they are in flight together.
  const bool last_use =
      c_.geometry.keep() != Keep::reload || sweep_ + 1 == c_.geometry.sweeps().size();
  std::vector<std::vector<Values>> values(rows_.size());
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    for (const Visit& at : visits[row]) values[row].emplace_back(rows_[row], at.step, last_use);
  }
  for (const NodeId id : sweep().nodes) {
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      for (std::size_t k = 0; k < visits[row].size(); ++k)
        fetch(id, values[row][k], row, visits[row][k]);
    }
  }

  const std::size_t step_bytes = c_.geometry.step_lanes() > 1
                                     ? c_.schedule.vector * c_.geometry.profile.element_bytes
                                     : kFullAlignment;
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    if (visits[row].empty()) continue;
    std::vector<std::vector<Term>> terms(accumulators_->size());
    for (std::size_t k = 0; k < visits[row].size(); ++k) {
      Values& here = values[row][k];
      // Once for each cache line.
      if (k * step_bytes % kFullAlignment == 0) prefetcher_.emit(sweep_, row, visits[row][k].step);
      for (std::size_t a = 0; a < terms.size(); ++a)
        add_terms(terms[a], here, *(*accumulators_)[a]);
      for (const Output& output : sweep().outputs) {
        store_tensor(c_, output.tensor, here.where(), here.value(output.value), c_.b.truth(true));
      }
      save_carried(here, row, visits[row][k]);
    }
    for (std::size_t a = 0; a < terms.size(); ++a) {
      std::optional<Tuple>& so_far = state[row * terms.size() + a];
      so_far = (*accumulators_)[a]->absorb(so_far, terms[a],
                                           static_cast<bool>(visits[row][0].iteration));
    }
  }
}

void SweepEmitter::add_terms(std::vector<Term>& terms, Values& values,
                             const Accumulator& accumulator) {
  const Point& step = *values.where().step;
  const Expr mask = lane_mask(c_, step);
  const Term whole =
      make_term(accumulator, values, mask,
                position(c_, c_.stage.rows.over, values.where(), c_.interface.position_type()));
  if (!c_.target.is_gpu() || step.lanes == 1) return terms.push_back(whole);
  std::ranges::move(split_lanes(whole, step.lanes), std::back_inserter(terms));
}

// The head and the tail are outside every loop, so their values stay in registers anyway.
bool SweepEmitter::is_carried(NodeId id, const Visit& visit) const {
  return visit.iteration && c_.geometry.keep() == Keep::shared &&
         std::ranges::binary_search(c_.geometry.carried(), id);
}

// A thread reads back only what it wrote itself, so no barrier is needed.
ir::Access SweepEmitter::carried_access(NodeId id, std::size_t row, const Visit& visit) {
  const int lanes = c_.geometry.row_lanes() * c_.geometry.step_lanes();
  const int threads = c_.geometry.threads();
  const DType type = carried_type(c_.stage, id);
  if (!carried_.contains(id)) {
    carried_[id] = {c_.b.add_shared(type, partitions_[0].iterations.bounds().most *
                                              std::ssize(rows_) * threads * lanes),
                    sweep_};
  }
  const Expr place = (visit.iteration * rows_.size() + row) * threads +
                     c_.b.cast(cross_thread_.thread, c_.interface.index_type());
  return {.shared = true,
          .array = carried_[id].array,
          .offset = (place * lanes).id,
          .predicate = visit.step.valid.id,
          .alignment = std::min(lanes * size_of(type), kFullAlignment)};
}

void SweepEmitter::fetch(NodeId id, Values& values, std::size_t row, const Visit& visit) {
  if (is_carried(id, visit) && carried_.contains(id) && carried_[id].sweep < sweep_) {
    values.set(id, c_.b.load({carried_type(c_.stage, id),
                              c_.geometry.row_lanes() * c_.geometry.step_lanes()},
                             carried_access(id, row, visit)));
  } else if (c_.stage.is_bulk(id) ||
             (c_.stage.op.nodes[id].operation == Operation::load && c_.stage.gathers())) {
    values.raw(id);
  }
}

void SweepEmitter::save_carried(Values& values, std::size_t row, const Visit& visit) {
  for (const NodeId id : sweep().nodes) {
    if (!is_carried(id, visit) || (carried_.contains(id) && carried_[id].sweep < sweep_)) continue;
    c_.b.store(c_.b.broadcast(values.raw(id), c_.geometry.row_lanes() * c_.geometry.step_lanes()),
               carried_access(id, row, visit));
  }
}

}  // namespace warpfold::lowering

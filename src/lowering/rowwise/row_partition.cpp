#include "lowering/rowwise/row_partition.hpp"

#include <algorithm>

namespace warpfold::lowering {
namespace {

// Rows with fewer vectors than this are not peeled: the edges would cost more than alignment gains.
constexpr int kLeastPeeledOnGpu = 4;
constexpr int kLeastPeeledOnCpu = 16;
constexpr std::int64_t kLeastVectorsInRun = 4;

}  // namespace

bool sweeps_in_runs(const RowContext& c) {
  const std::vector<int>& dims = c.stage.reduced;
  if (c.target.is_gpu() || dims.size() < 2 || c.geometry.step_lanes() == 1 ||
      c.schedule.splits > 1 || c.geometry.keep() != Keep::reload || c.stage.rows.segment) {
    return false;
  }
  const Dim& last = c.stage.problem.dims[dims.back()];
  return last.dynamic || last.size >= kLeastVectorsInRun * c.geometry.step_lanes();
}

RowPartition::RowPartition(const RowContext& c, const CrossThreadReduction& cross_thread,
                           Expr split, const Point& row)
    : c_(c),
      dims_(sweeps_in_runs(c) ? std::vector{c.stage.reduced.back()} : c.stage.reduced),
      thread_in_row_(c.b.cast(cross_thread.thread_in_row, c.interface.index_type())),
      head_(c.index(0)) {
  const std::vector<int>& dims = dims_;
  const int lanes = c.geometry.step_lanes();
  const int group = c.schedule.group;
  auto [begin, length, is_valid] = row_span(c, row);
  if (dims != c.stage.reduced) length = c.interface.size(c.b, dims.back());
  begin_ = begin;
  Expr vectors = dims.size() == 1 ? length : count_points(c, dims, lanes);
  if (dims.size() == 1 && lanes > 1) {
    if (dims == c.stage.reduced) find_head(row, length);
    // The CPU runs the tail's code even if it is empty. So if the length is symbolic, the last
    // vector goes to the tail, which then always has work.
    const ir::IntegerBounds known = length.bounds();
    const int spare =
        !c.target.is_gpu() && head_.constant() == 0 && known.least > 0 && known.least < known.most
            ? 1
            : 0;
    const Expr rest = length - head_ - spare;
    vectors = c.b.assume(rest / lanes, {0});
    add_edges(split, vectors, c.b.assume(rest % lanes, {0, lanes - 1}) + spare);
  }

  // A row that is held between sweeps has a fixed number of iterations, whatever its length, unless
  // it is on the CPU's stack.
  const bool fixed = !c.geometry.profile.dynamic_length || c.geometry.keep() == Keep::registers ||
                     (c.geometry.keep() == Keep::shared && c.target.is_gpu());
  const int splits = c.schedule.splits;
  split_iterations_ =
      ceil_div(fixed ? c.index(vectors.bounds().most) : vectors, std::int64_t{group} * splits);
  busy_splits = c.index(splits);
  if (c.stage.rows.segment && splits > 1) {
    split_iterations_ = max(split_iterations_, kLeastSegmentIterations);
    busy_splits = max((vectors + split_iterations_ * group - 1) / (split_iterations_ * group), 1);
  }
  start_ = split * (split_iterations_ * group);
  end_ = vectors;
  const Expr left = max(end_ - start_, 0);
  least_iterations = min(left / group, split_iterations_);
  iterations =
      fixed || splits == 1 ? split_iterations_ : min(ceil_div(left, group), split_iterations_);
}

void RowPartition::find_head(const Point& row, Expr length) {
  const BoundTensor& dominant = c_.stage.problem.tensors[c_.stage.dominant];
  const int lanes = c_.geometry.step_lanes();
  const int unit = std::min(lanes, dominant.layout.alignment / size_of(dominant.layout.dtype));
  const int least = c_.target.is_gpu() ? kLeastPeeledOnGpu : kLeastPeeledOnCpu;
  const Expr offset = tensor_offset(c_, c_.stage.dominant, {row});
  // A symbolic row may be short, and then a head costs the CPU more than unaligned vectors do.
  if (!c_.target.is_gpu() && c_.geometry.profile.dynamic_length && !c_.hints.stores) return;
  // The head's length depends on the row's address, and so would the order of a sum. Batch
  // invariance forbids that.
  if (c_.stage.problem.batch_invariant || c_.stage.dominant_is_gathered ||
      c_.interface.stride(c_.b, c_.stage.dominant, c_.stage.reduced[0]).constant() != 1 ||
      (offset + begin_).bounds().multiple >= unit || c_.geometry.profile.length < least * lanes) {
    return;
  }
  // If the row ends inside its head there is no body, so nothing depends on this alignment.
  head_ = min(-(offset + begin_) & (unit - 1), length).named("head");
  c_.b.assume(offset + (begin_ + head_), {.multiple = unit});
}

void RowPartition::add_edges(Expr split, Expr vectors, Expr tail) {
  const std::vector<int>& dims = dims_;
  const int lanes = c_.geometry.step_lanes();
  const Expr body = vectors * lanes;
  const Expr mine = equal(split, 0);
  if (!c_.target.is_gpu()) {
    for (const auto& [first, count] :
         {std::pair(c_.index(0), head_), std::pair(head_ + body, tail)}) {
      if (count.constant() == 0) continue;
      edges.push_back({dims,
                       {first},
                       lanes,
                       mine & (c_.index(0) < count),
                       c_.b.cast(count, DType::i32),
                       begin_});
    }
    return;
  }
  // The elements of the head and then the tail go to the row's threads round-robin, as scalars.
  const Expr count = head_ + tail;
  for (std::int64_t first = 0; first < count.bounds().most; first += c_.schedule.group) {
    const Expr number = thread_in_row_ + first;
    edges.push_back({dims,
                     {select(number < head_, number, number + body)},
                     1,
                     mine & (number < count),
                     {},
                     begin_});
  }
}

Point RowPartition::step(Expr iteration, bool guarded) const {
  const std::vector<int>& dims = dims_;
  const int lanes = c_.geometry.step_lanes();
  const Expr number = start_ + thread_in_row_ + iteration * c_.schedule.group;
  Expr valid = c_.b.truth(true);
  if (guarded)
    valid =
        c_.schedule.splits > 1 ? (number < end_) & (iteration < split_iterations_) : number < end_;
  if (dims.size() != 1) return locate(c_, dims, lanes, number, valid);
  return {dims, {number * lanes}, lanes, valid, {}, begin_ + head_};
}

}  // namespace warpfold::lowering

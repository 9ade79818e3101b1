#include "operator/reference/rows.hpp"

#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_invoke.h>

#include "base/numbers.hpp"
#include "operator/reference/reduction.hpp"
#include "operator/reference/tuple_reduction.hpp"

namespace warpfold::reference {
namespace {

constexpr std::int64_t kPointsPerTask = 16384;  // The points that a thread takes at once.

// This many neighbouring rows are interleaved, since the rows of a column sum share cache lines.
constexpr std::int64_t kRowsInTurn = 16;

// Short rows of a user's reducer are folded together, in batches that fit a core's cache.
constexpr std::int64_t kBatchPoints = 4096;

template <typename Real>
class RowReducer {
 public:
  RowReducer(Context<Real>& context, NodeId id)
      : c_(context),
        id_(id),
        node_(c_.op.nodes[id]),
        is_centre_(is_centre(c_.op, id)),
        rows_(c_.problem.extent(c_.loops(node_.free))),
        length_(c_.problem.extent(node_.over)),
        walks_(Walk<Real>(c_, node_.operands, walked_dims())) {}

  void run() {
    if (node_.reducer == Reducer::custom) return reduce_tuples();
    c_.reduced[id_].resize(rows_);
    if (node_.segment || length_ >= kStrip || length_ == 0) {
      tbb::parallel_for(std::int64_t{0}, rows_, kRowsInTurn, [&](auto row) { reduce_long(row); });
    } else {
      tbb::parallel_for(std::int64_t{0}, rows_, kPointsPerTask / length_,
                        [&](auto row) { reduce_short(row); });
    }
  }

 private:
  struct Span {
    std::int64_t begin;
    std::int64_t length;
  };
  using Reductions = std::vector<Reduction<Real>>;

  // The segments' own index is left out, since the position of an element determines it.
  std::vector<int> walked_dims() const {
    std::vector<int> dims = c_.problem.dims_of(c_.loops(node_.free | node_.over) & ~node_.over);
    for (const int d : c_.problem.dims_of(node_.over)) dims.push_back(d);
    return dims;
  }

  Span points_of(std::int64_t row) const {
    if (!node_.segment) return {row * length_, length_};
    const IndexSet own = c_.op.signature.tensors[*node_.segment].index_set();
    const std::int64_t count = c_.problem.extent(own);
    const std::int64_t inner = c_.problem.extent(node_.free & ~(own | (own - 1)));
    const std::int64_t segment = row / inner % count;
    const std::int64_t start = (row / inner / count * inner + row % inner) * length_;
    return {start + c_.offsets[segment], c_.offsets[segment + 1] - c_.offsets[segment]};
  }

  DType type() const { return c_.types[id_].operands; }

  void set_result(NodeId part, std::int64_t row, std::int64_t length, Estimate<Real> result) {
    if (node_.segment && length == 0 && c_.op.empty)
      result = Arithmetic<Real>(c_.types[part].result).constant(*c_.op.empty);
    c_.reduced[part][row] = result;
  }

  const Strip<Real>& terms(Walk<Real>& walk, std::int64_t first, int count) const {
    walk.evaluate(first, count);
    if (node_.reducer == Reducer::sum || node_.reducer == Reducer::mean)
      allow_unrounded_products(walk, count);
    return walk.values(node_.operands[0], type());
  }

  // In a fused multiply-add, a product of finite factors does not overflow before it is added, so a
  // term of the other sign may outweigh it. Squares have no such term.
  void allow_unrounded_products(Walk<Real>& walk, int count) const {
    const NodeId id = node_.operands[0];
    const Node& term = c_.op.nodes[id];
    if (term.operation != Operation::multiply || term.operands[0] == term.operands[1] ||
        c_.types[id].operands != type())
      return;
    Strip<Real>& products = walk.formulas[id];
    const auto is_infinite = [](Real x) { return std::isinf(x); };
    if (std::none_of(products.value.begin(), products.value.begin() + count, is_infinite)) return;
    const Strip<Real>& a = walk.formulas.as(term.operands[0], type(), count, 0);
    const Strip<Real>& b = walk.formulas.as(term.operands[1], type(), count, 1);
    for (int i = 0; i < count; ++i) {
      if (std::isinf(products.value[i]) && std::isfinite(a.value[i]) && std::isfinite(b.value[i]))
        products.error[i] = Arithmetic<Real>::kInfinity;
    }
  }

  // Several rows share each strip.
  void reduce_short(std::int64_t row) {
    Walk<Real>& walk = walks_.local();
    const auto length = static_cast<int>(length_);
    for (const std::int64_t end = std::min(rows_, row + kPointsPerTask / length); row < end;) {
      const int count =
          static_cast<int>(std::min<std::int64_t>(kStrip / length, end - row)) * length;
      const Strip<Real>& values = terms(walk, row * length, count);
      for (int first = 0; first < count; first += length) {
        Reduction<Real> reduction(node_.reducer, type(), is_centre_);
        reduction.add(values, first, first + length);
        c_.reduced[id_][row++] = reduction.result();
      }
    }
  }

  void reduce_long(std::int64_t first) {
    std::vector<Span> rows;
    for (std::int64_t row = first; row < std::min(rows_, first + kRowsInTurn); ++row)
      rows.push_back(points_of(row));
    const Reductions all = fold(rows, 0, std::ranges::max(rows, {}, &Span::length).length);
    for (std::size_t k = 0; k < rows.size(); ++k)
      set_result(id_, first + k, rows[k].length, all[k].result());
  }

  // The part of each row from `begin` to `end`.
  Reductions fold(const std::vector<Span>& rows, std::int64_t begin, std::int64_t end) {
    Reductions parts(rows.size(), {node_.reducer, type(), is_centre_});
    if (end - begin > kPointsPerTask) {
      const std::int64_t middle = begin + round_up((end - begin) / 2, kStrip);
      Reductions later;
      tbb::parallel_invoke([&] { parts = fold(rows, begin, middle); },
                           [&] { later = fold(rows, middle, end); });
      for (std::size_t k = 0; k < parts.size(); ++k) parts[k].append(later[k]);
      return parts;
    }
    Walk<Real>& walk = walks_.local();
    for (std::int64_t at = begin; at < end; at += kStrip) {
      for (std::size_t k = 0; k < rows.size(); ++k) {
        const std::int64_t left = std::min(end, rows[k].length) - at;
        if (left <= 0) continue;
        const auto count = static_cast<int>(std::min<std::int64_t>(kStrip, left));
        parts[k].add(terms(walk, rows[k].begin + at, count), 0, count);
      }
    }
    return parts;
  }

  void reduce_tuples() {
    std::vector<NodeId> parts;
    for (NodeId other = id_; other < std::ssize(c_.op.nodes); ++other) {
      const Node& each = c_.op.nodes[other];
      if (each.reducer != Reducer::custom || each.item != node_.item) continue;
      parts.push_back(other);
      c_.reduced[other].resize(rows_);
    }
    Extents firsts = {0};  // The first row of each batch.
    for (std::int64_t row = 0, points = 0; row < rows_; ++row) {
      points += 1 + points_of(row).length;
      if (points < kBatchPoints && row + 1 < rows_) continue;
      firsts.push_back(row + 1);
      points = 0;
    }
    TupleReduction<Real> reduction(c_.op, c_.problem, c_.types, c_.op.combinations[node_.item]);
    tbb::parallel_for(std::size_t{1}, firsts.size(), [&](std::size_t batch) {
      const std::int64_t first = firsts[batch - 1];
      Extents starts = {0};
      for (std::int64_t row = first; row < firsts[batch]; ++row)
        starts.push_back(starts.back() + points_of(row).length);
      const auto results = reduction.reduce(list_terms(first, starts), starts);
      for (const NodeId part : parts) {
        for (std::size_t k = 0; k + 1 < starts.size(); ++k)
          set_result(part, first + k, starts[k + 1] - starts[k],
                     results[c_.op.nodes[part].part][k]);
      }
    });
  }

  // The terms of the rows from `first` on, end to end.
  TupleReduction<Real>::Columns list_terms(std::int64_t first, const Extents& starts) {
    const std::vector<NodeId>& arguments = c_.op.combinations[node_.item].left;
    typename TupleReduction<Real>::Columns columns(arguments.size());
    for (auto& column : columns) column.resize(starts.back());
    const auto list_piece = [&](std::int64_t at) {
      Walk<Real>& walk = walks_.local();
      for (const std::int64_t end = std::min(starts.back(), at + kPointsPerTask); at < end;) {
        const std::int64_t k = std::ranges::upper_bound(starts, at) - starts.begin() - 1;
        // Consecutive rows are contiguous in the walk, unless they are segments.
        const std::int64_t stop = node_.segment ? std::min(end, starts[k + 1]) : end;
        const auto count = static_cast<int>(std::min<std::int64_t>(kStrip, stop - at));
        walk.evaluate(points_of(first + k).begin + at - starts[k], count);
        for (std::size_t part = 0; part < columns.size(); ++part) {
          const Strip<Real>& values =
              walk.values(node_.operands[part], c_.types[arguments[part]].result);
          for (int i = 0; i < count; ++i) columns[part][at + i] = values[i];
        }
        at += count;
      }
    };
    tbb::parallel_for(std::int64_t{0}, starts.back(), kPointsPerTask, list_piece);
    return columns;
  }

  Context<Real>& c_;
  const NodeId id_;
  const Node& node_;
  const bool is_centre_;
  const std::int64_t rows_;
  const std::int64_t length_;
  // A thread must not start parallel work while it uses its walk, as a stolen task would reuse it.
  tbb::enumerable_thread_specific<Walk<Real>> walks_;
};

}  // namespace

template <typename Real>
void reduce_rows(Context<Real>& context, NodeId reduction) {
  RowReducer<Real>(context, reduction).run();
}

template void reduce_rows(Context<double>&, NodeId);
template void reduce_rows(Context<long double>&, NodeId);

}  // namespace warpfold::reference

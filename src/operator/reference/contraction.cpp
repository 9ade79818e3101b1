#include "operator/reference/contraction.hpp"

#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_for.h>

#include <cstring>

#include "base/numbers.hpp"
#include "operator/reference/reduction.hpp"
#include "operator/value_range.hpp"

namespace warpfold::reference {
namespace {

// A task takes this many rows of each side, and kStrip terms at a time.
constexpr int kPanelRows = 128;
// The outputs whose sums stay in registers.
constexpr int kTileRows = 4;
constexpr int kTileColumns = 8;

struct Leaf {
  NodeId node = 0;
  DType type = DType::f32;  // That it is multiplied in.
};

// A term, as the product of two sides' factors.
struct Factorisation {
  std::array<std::vector<Leaf>, 2> leaves;
  std::array<IndexSet, 2> own{};  // The kept indices that only that side varies with.
  int roundings = 0;              // In one term.
};

class Factoriser {
 public:
  Factoriser(const Context<double>& c, NodeId id)
      : c_(c), id_(id), sum_(c.op.nodes[id]), ranges_(value_ranges(c.op, c.problem, c.types)) {}

  std::optional<Factorisation> find() {
    if (!cannot_wrap(id_)) return std::nullopt;
    for (int index = 0; index < std::ssize(c_.op.signature.indices); ++index) {
      if (!contains(sum_.free, index)) continue;
      found_ = {};
      std::array<IndexSet, 2> free{};
      if (!split({sum_.operands[0], c_.types[id_].operands}, only(index))) continue;
      for (const int side : {0, 1}) {
        for (const Leaf& leaf : found_.leaves[side]) free[side] |= c_.op.nodes[leaf.node].free;
      }
      found_.own = {sum_.free & free[0] & ~free[1], sum_.free & free[1] & ~free[0]};
      if (std::min(c_.problem.extent(found_.own[0]), c_.problem.extent(found_.own[1])) > 1)
        return found_;
    }
    return std::nullopt;
  }

 private:
  // Whether a double holds the node's values exactly, if they are integers.
  bool cannot_wrap(NodeId id) const {
    const DType type = c_.types[id].result;
    constexpr std::int64_t kLimit = std::int64_t{1} << 52;
    return type == DType::f32 ||
           (is_integer(type) && ranges_[id] && *ranges_[id] != ValueRange::of(type) &&
            ranges_[id]->least > -kLimit && ranges_[id]->most < kLimit);
  }

  // The first side gets the factors that vary with `index`.
  bool split(Leaf factor, IndexSet index, int depth = 0) {
    constexpr int kDeepest = 4;
    const Node& node = c_.op.nodes[factor.node];
    const bool has_all = (node.free & sum_.free) == sum_.free;
    if (!has_all) {
      found_.leaves[(node.free & index) != 0 ? 0 : 1].push_back(factor);
      return true;
    }
    if (node.operation != Operation::multiply || !cannot_wrap(factor.node) || depth == kDeepest)
      return false;
    // An integer product is rounded once, where it is converted.
    found_.roundings += is_float(factor.type) ? 1 : 0;
    return std::ranges::all_of(node.operands, [&](NodeId each) {
      return split({each, c_.types[factor.node].operands}, index, depth + 1);
    });
  }

  const Context<double>& c_;
  NodeId id_;
  const Node& sum_;
  std::vector<std::optional<ValueRange>> ranges_;
  Factorisation found_;
};

// What is known of all the terms of one row of a side.
struct RowFacts {
  double last = 0;
  std::int64_t repeats = 0;  // The factors that equal the one before, and are not 0.
  bool has_infinity = false;
  bool may_be_zero = false;  // Some factor's error reaches 0.
  bool is_unbounded = false;
};

// The factors of some rows of a side, for one strip of terms. Each array is in tiles of `lanes`
// rows, within that by term, and within that by row.
class Panel {
 public:
  Panel(const Context<double>& c, const Node& sum, const Factorisation& form, int side, int lanes)
      : leaves_(form.leaves[side]),
        lanes_(lanes),
        walk_(c, roots(leaves_), dims(c, sum, form, side)) {
    for (auto* array : {&values, &sizes, &errors, &reaches})
      array->resize(std::size_t{kPanelRows} * kStrip);
  }

  // `first` is the first row's first term, as a point of the walk.
  void fill(std::int64_t first, std::int64_t length, int rows, int count) {
    for (int row = 0; row < rows; ++row) {
      walk_.evaluate(first + row * length, count);
      product_ = walk_.values(leaves_[0].node, leaves_[0].type);
      for (const Leaf& leaf : std::span(leaves_).subspan(1))
        multiply(walk_.values(leaf.node, leaf.type), count);
      store(row, count);
    }
  }

  std::vector<double> values;
  std::vector<double> sizes;  // The magnitudes, and 0 for what is not finite.
  std::vector<double> errors;
  std::vector<double> reaches;  // Each size plus its error.
  std::array<RowFacts, kPanelRows> facts;
  bool has_errors = false;

 private:
  static std::vector<NodeId> roots(const std::vector<Leaf>& leaves) {
    std::vector<NodeId> nodes;
    for (const Leaf& leaf : leaves) nodes.push_back(leaf.node);
    return nodes;
  }

  static std::vector<int> dims(const Context<double>& c, const Node& sum, const Factorisation& form,
                               int side) {
    std::vector<int> all;
    for (const IndexSet indices :
         {sum.free & ~form.own[0] & ~form.own[1], form.own[side], sum.over})
      std::ranges::copy(c.problem.dims_of(indices), std::back_inserter(all));
    return all;
  }

  void multiply(const Strip<double>& factor, int count) {
    // The roundings are counted apart, so this adds only a double's.
    const Arithmetic<double> exact(DType::f64);
    vectorized([&] {
      for (int i = 0; i < count; ++i) {
        const Estimate<double> a = product_[i];
        const Estimate<double> b = factor[i];
        const bool is_exact = a.error == 0 && b.error == 0;
        product_.set(i, is_exact ? Estimate<double>{a.value * b.value, 0}
                                 : exact.binary(Operation::multiply, a, b));
      }
    });
  }

  void store(int row, int count) {
    RowFacts own = facts[row];
    const int start = row / lanes_ * lanes_ * kStrip + row % lanes_;
    for (int i = 0; i < count; ++i) {
      const auto [value, error] = product_[i];
      const int at = start + i * lanes_;
      values[at] = value;
      sizes[at] = std::isfinite(value) ? std::abs(value) : 0;
      errors[at] = std::isfinite(error) ? error : 0;
      reaches[at] = sizes[at] + errors[at];
      own = {value, own.repeats + (value == own.last && value != 0 ? 1 : 0),
             own.has_infinity || std::isinf(value),
             own.may_be_zero || (error > 0 && error >= std::abs(value)),
             own.is_unbounded || !std::isfinite(error)};
      has_errors = has_errors || error > 0;
    }
    facts[row] = own;
  }

  const std::vector<Leaf>& leaves_;
  int lanes_;
  Walk<double> walk_;
  Strip<double> product_;
};

// Adds the product of two panels' arrays to `totals`. Rows past the last hold stale values, whose
// results nothing reads.
void add_product(const std::vector<double>& left, const std::vector<double>& right,
                 std::array<int, 2> rows, int count, std::vector<double>& totals) {
  using Lanes [[gnu::vector_size(kTileColumns * sizeof(double))]] = double;
  vectorized([&] {
    for (int column = 0; column < rows[1]; column += kTileColumns) {
      for (int row = 0; row < rows[0]; row += kTileRows) {
        const double* const a = &left[static_cast<std::size_t>(row) * kStrip];
        const double* const b = &right[static_cast<std::size_t>(column) * kStrip];
        Lanes sums[kTileRows] = {};
        for (std::ptrdiff_t i = 0; i < count; ++i) {
          Lanes lanes;
          std::memcpy(&lanes, b + i * kTileColumns, sizeof lanes);
          for (int r = 0; r < kTileRows; ++r) sums[r] += a[i * kTileRows + r] * lanes;
        }
        for (int r = 0; r < kTileRows; ++r) {
          for (int k = 0; k < kTileColumns; ++k)
            totals[(row + r) * kPanelRows + column + k] += sums[r][k];
        }
      }
    }
  });
}

class Contraction {
 public:
  Contraction(Context<double>& context, NodeId id, const Factorisation& form)
      : c_(context),
        id_(id),
        sum_(c_.op.nodes[id]),
        form_(form),
        length_(c_.problem.extent(sum_.over)),
        rows_{c_.problem.extent(form.own[0]), c_.problem.extent(form.own[1])},
        panels_(std::array{Panel(c_, sum_, form, 0, kTileRows),
                           Panel(c_, sum_, form, 1, kTileColumns)}) {}

  void run() {
    const IndexSet shared = sum_.free & ~form_.own[0] & ~form_.own[1];
    c_.reduced[id_].resize(c_.problem.extent(sum_.free));
    const std::int64_t down = ceil_div(rows_[0], kPanelRows);
    const std::int64_t across = ceil_div(rows_[1], kPanelRows);
    tbb::parallel_for(
        std::int64_t{0}, c_.problem.extent(shared) * down * across, [&](std::int64_t task) {
          const std::int64_t batch = task / across / down;
          reduce_block(batch, offset_of(shared, batch),
                       {task / across % down * kPanelRows, task % across * kPanelRows});
        });
  }

 private:
  // The offset among the results of the point of `indices` that has this number.
  std::int64_t offset_of(IndexSet indices, std::int64_t number) const {
    std::int64_t offset = 0;
    std::int64_t stride = 1;
    for (std::size_t d = c_.problem.dims.size(); d-- > 0;) {
      const Dim& dim = c_.problem.dims[d];
      if (contains(indices, dim.index)) {
        offset += number % dim.size * stride;
        number /= dim.size;
      }
      if (contains(sum_.free, dim.index)) stride *= dim.size;
    }
    return offset;
  }

  void reduce_block(std::int64_t batch, std::int64_t origin, std::array<std::int64_t, 2> first) {
    std::array<Panel, 2>& panels = panels_.local();
    auto& [left, right] = panels;
    std::array<int, 2> rows{};
    for (const int side : {0, 1}) {
      rows[side] = static_cast<int>(std::min<std::int64_t>(kPanelRows, rows_[side] - first[side]));
      panels[side].facts.fill({});
    }
    std::vector<double> values(std::size_t{kPanelRows} * kPanelRows);
    std::vector<double> sizes = values;
    std::vector<double> errors = values;
    for (std::int64_t at = 0; at < length_; at += kStrip) {
      const auto count = static_cast<int>(std::min<std::int64_t>(kStrip, length_ - at));
      for (const int side : {0, 1}) {
        panels[side].has_errors = false;
        panels[side].fill((batch * rows_[side] + first[side]) * length_ + at, length_, rows[side],
                          count);
      }
      add_product(left.values, right.values, rows, count, values);
      add_product(left.sizes, right.sizes, rows, count, sizes);
      if (left.has_errors) add_product(left.errors, right.reaches, rows, count, errors);
      if (right.has_errors) add_product(left.sizes, right.errors, rows, count, errors);
    }
    std::vector<std::int64_t> columns(rows[1]);
    for (int column = 0; column < rows[1]; ++column)
      columns[column] = offset_of(form_.own[1], first[1] + column);
    for (int row = 0; row < rows[0]; ++row) {
      Estimate<double>* const results =
          &c_.reduced[id_][origin + offset_of(form_.own[0], first[0] + row)];
      for (int column = 0; column < rows[1]; ++column) {
        const int at = row * kPanelRows + column;
        results[columns[column]] =
            result({values[at], errors[at]}, sizes[at], left.facts[row], right.facts[column]);
      }
    }
  }

  Estimate<double> result(Estimate<double> total, double size, const RowFacts& a,
                          const RowFacts& b) const {
    // A product that underflows on the way may then be scaled by the other factors.
    constexpr double kLaterScale = 0x1p32;
    const Arithmetic<double> arithmetic(c_.types[id_].operands);
    if (size + total.error > 0) {
      const double underflow = static_cast<double>(length_) * arithmetic.tiniest *
                               (form_.roundings > 1 ? kLaterScale : 1);
      total.error += form_.roundings * (size * arithmetic.unit + underflow);
    }
    if (a.is_unbounded || b.is_unbounded || (a.has_infinity && b.may_be_zero) ||
        (b.has_infinity && a.may_be_zero))
      total.error = Arithmetic<double>::kInfinity;
    Reduction<double> reduction(sum_.reducer, arithmetic.type);
    reduction.add_summed(total, size, length_, std::min(a.repeats, b.repeats));
    return reduction.result();
  }

  Context<double>& c_;
  NodeId id_;
  const Node& sum_;
  const Factorisation& form_;
  std::int64_t length_;
  std::array<std::int64_t, 2> rows_;
  tbb::enumerable_thread_specific<std::array<Panel, 2>> panels_;
};

}  // namespace

bool reduce_contraction(Context<double>& context, NodeId reduction) {
  const Node& sum = context.op.nodes[reduction];
  if ((sum.reducer != Reducer::sum && sum.reducer != Reducer::mean) || context.segments ||
      static_cast<double>(context.problem.extent(sum.free | sum.over)) < kLeastContractionTerms ||
      is_centre(context.op, reduction)) {
    return false;
  }
  const std::optional<Factorisation> form = Factoriser(context, reduction).find();
  if (form) Contraction(context, reduction, *form).run();
  return form.has_value();
}

}  // namespace warpfold::reference

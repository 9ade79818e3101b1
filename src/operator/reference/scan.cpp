#include "operator/reference/scan.hpp"

#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_for.h>

#include "base/numbers.hpp"

namespace warpfold::reference {
namespace {

constexpr std::int64_t kScanGrain = 16384;  // The least points that a thread takes at once.

// The result of one row's terms so far.
template <typename Real>
class Prefix {
 public:
  using Value = Estimate<Real>;
  static constexpr Real kInfinity = Arithmetic<Real>::kInfinity;

  Prefix(Reducer reducer, DType type) : reducer_(reducer), arithmetic_(type) {}

  Value extend(Value x) {
    const bool real = is_float(arithmetic_.type);
    count_ += 1;
    if (real && reducer_ == Reducer::sum) return add_real(x);
    const Operation operation = reducer_ == Reducer::sum    ? Operation::add
                                : reducer_ == Reducer::prod ? Operation::multiply
                                : reducer_ == Reducer::min  ? Operation::min
                                                            : Operation::max;
    total_ = count_ == 1 ? x : arithmetic_.binary(operation, total_, x);
    if (arithmetic_.is_exact_i64() && !(std::abs(total_.value) < kExactInDouble))
      throw NeedsLongDouble();
    return real && reducer_ == Reducer::prod ? bound_product(x) : total_;
  }

 private:
  // Each addition rounds the sum of a run, which is the difference of two prefixes. Where signs
  // are mixed, that is far less than the sum of the terms' magnitudes.
  Value add_real(Value x) {
    total_ = {total_.value + x.value, total_.error + x.error};
    if (std::isfinite(x.value)) {
      finite_sum_ += x.value;
      abs_sum_ += std::abs(x.value);
      least_ = std::min(least_, finite_sum_);
      most_ = std::max(most_, finite_sum_);
      whole_ = whole_ && x.value == std::trunc(x.value);
    }
    const Real widest = most_ - least_ + total_.error;
    if (count_ == 1 || (whole_ && total_.error == 0 && widest * arithmetic_.unit <= 1))
      return total_;
    const Real share = (count_ - 1) * arithmetic_.unit;
    const Real rounding =
        share * std::min(abs_sum_ + total_.error, share < 1 ? widest / (1 - share) : kInfinity);
    if (!(widest + rounding <= arithmetic_.largest)) return {total_.value, kInfinity};
    return arithmetic_.rounded(total_.value, total_.error + rounding);
  }

  // Relative errors do not depend on the bracketing, but whether a run overflows or underflows
  // does.
  Value bound_product(Value x) {
    const Real size = std::abs(x.value);
    has_infinity_ = has_infinity_ || std::isinf(size);
    if (std::isfinite(size)) {
      largest_run_ = std::max<Real>(largest_run_, 1) * (size + x.error) * (1 + arithmetic_.unit);
      smallest_run_ = std::min<Real>(smallest_run_, 1) * (size - x.error);
      most_ = std::max({most_, largest_run_, Real{1}});
      const bool is_zero = size == 0 && x.error == 0;
      may_underflow_ = may_underflow_ || (!is_zero && smallest_run_ * arithmetic_.largest < 8);
      if (is_zero) smallest_run_ = 1;
    }
    if (count_ == 1) return total_;
    if (most_ > arithmetic_.largest || (may_underflow_ && has_infinity_))
      return {total_.value, kInfinity};
    if (!may_underflow_ || std::isnan(total_.value)) return total_;
    // What a run loses is multiplied by the runs on both sides of it.
    return {total_.value, total_.error + count_ * arithmetic_.tiniest * most_ * most_};
  }

  Reducer reducer_;
  Arithmetic<Real> arithmetic_;
  Value total_;
  Real count_ = 0;
  Real finite_sum_ = 0;
  Real abs_sum_ = 0;
  Real least_ = 0;     // Of the values that finite_sum_ has had.
  Real most_ = 0;      // Likewise. For a product, of largest_run_.
  bool whole_ = true;  // Whether all terms are integers, so that the sum may be exact.
  // The extreme magnitudes among the products of the runs that end at the last term.
  Real largest_run_ = 1;
  Real smallest_run_ = 1;
  bool may_underflow_ = false;
  bool has_infinity_ = false;
};

}  // namespace

template <typename Real>
void scan_rows(Context<Real>& context, NodeId scan) {
  const Problem& problem = context.problem;
  const Node& node = context.op.nodes[scan];
  const DType type = context.types[scan].operands;
  const std::int64_t points = problem.extent(node.free);
  if (points == 0) return;
  const std::int64_t length = problem.extent(node.over);
  // How far apart a row's results are stored.
  const std::int64_t stride = problem.extent(node.free & ~(node.over | (node.over - 1)));
  std::vector<Estimate<Real>>& results = context.reduced[scan];
  results.resize(points);

  std::vector<int> dims = problem.dims_of(node.free & ~node.over);
  for (const int d : problem.dims_of(node.over)) dims.push_back(d);
  tbb::enumerable_thread_specific<Walk<Real>> walks(Walk<Real>(context, node.operands, dims));
  const std::int64_t grain = round_up(kScanGrain, length);
  tbb::parallel_for(std::int64_t{0}, points, grain, [&](std::int64_t begin) {
    Walk<Real>& walk = walks.local();
    Prefix<Real> prefix(node.reducer, type);
    std::int64_t left = 0;  // Of the current row's terms.
    std::int64_t place = 0;
    const std::int64_t end = std::min(points, begin + grain);
    for (std::int64_t at = begin; at < end; at += kStrip) {
      const auto count = static_cast<int>(std::min<std::int64_t>(kStrip, end - at));
      walk.evaluate(at, count);
      const Strip<Real>& terms = walk.values(node.operands[0], type);
      for (int i = 0; i < count; ++i, --left, place += stride) {
        if (left == 0) {
          const std::int64_t row = (at + i) / length;
          prefix = {node.reducer, type};
          left = length;
          place = row / stride * stride * length + row % stride;
        }
        results[place] = prefix.extend(terms[i]);
      }
    }
  });
}

template void scan_rows(Context<double>&, NodeId);
template void scan_rows(Context<long double>&, NodeId);

}  // namespace warpfold::reference

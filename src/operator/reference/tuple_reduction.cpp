#include "operator/reference/tuple_reduction.hpp"

#include <tbb/parallel_for.h>
#include <tbb/parallel_sort.h>

#include <atomic>

#include "base/numbers.hpp"
#include "base/vectorized.hpp"

namespace warpfold::reference {
namespace {

enum class Perturbation { none, up, random };

constexpr std::int64_t kShortRow = 64;
constexpr std::int64_t kPairsToAThread = 16 * kStrip;

// For each value of a strip, the fraction of its error bound by which it is perturbed.
const double* shares_for(Perturbation perturbation, std::uint64_t seed) {
  constexpr std::size_t kStarts = 4096;
  static const std::vector<double> none(kStrip, 0);
  static const std::vector<double> up(kStrip, 1);
  static const std::vector<double> drawn = [] {
    std::vector<double> shares(kStarts + kStrip);
    Random random(0);
    for (double& share : shares) share = static_cast<double>(random.below(2001)) / 1000 - 1;
    return shares;
  }();
  if (perturbation == Perturbation::random) return &drawn[mix(seed) % kStarts];
  return perturbation == Perturbation::up ? up.data() : none.data();
}

template <typename Real>
void perturb(Strip<Real>& strip, const double* __restrict shares, int count) {
  for (int i = 0; i < count; ++i) {
    const auto [value, error] = strip[i];
    const bool bounded = error < Arithmetic<Real>::kInfinity;
    strip.set(i, {bounded && error != 0 ? value + shares[i] * error : value, bounded ? 0 : error});
  }
}

template <typename Real>
Real distance(Real from, Estimate<Real> to) {
  if (from == to.value || (std::isnan(from) && std::isnan(to.value))) return to.error;
  const Real gap = std::abs(from - to.value) + to.error;
  return std::isnan(gap) ? Arithmetic<Real>::kInfinity : gap;
}

}  // namespace

template <typename Real>
Combiner<Real>::Combiner(const Operator& op, const Problem& problem,
                         const std::vector<NodeType>& types, const Combination& combination)
    : op_(op),
      types_(types),
      combination_(combination),
      formulas_(op, problem, types, combination.all()) {
  formulas_.any_order = true;
}

template <typename Real>
Strip<Real>& Combiner<Real>::argument(std::size_t part, bool right) {
  return formulas_[(right ? combination_.right : combination_.left)[part]];
}

template <typename Real>
void Combiner<Real>::combine(int count) {
  for (const NodeId id : formulas_.nodes()) {
    if (op_.nodes[id].operation != Operation::argument) formulas_.compute(id, count);
  }
}

template <typename Real>
const Strip<Real>& Combiner<Real>::result(std::size_t part, int count) {
  return formulas_.as(combination_.combined[part], types_[combination_.left[part]].result, count);
}

template <typename Real>
std::vector<Estimate<Real>> Combiner<Real>::identity() {
  combine(1);
  std::vector<Estimate<Real>> tuple;
  for (const NodeId id : combination_.identity)
    tuple.push_back(formulas_.as(id, types_[combination_.left[tuple.size()]].result, 1)[0]);
  return tuple;
}

template <typename Real>
bool Combiner<Real>::made_nan(int pair) {
  const auto is_nan = [&](NodeId id) { return std::isnan(formulas_[id].value[pair]); };
  const auto is_infinite = [&](NodeId id) { return std::isinf(formulas_[id].value[pair]); };
  return std::ranges::any_of(formulas_.nodes(), [&](NodeId id) {
    const std::vector<NodeId>& operands = op_.nodes[id].operands;
    return is_nan(id) && std::ranges::none_of(operands, is_nan) &&
           std::ranges::any_of(operands, is_infinite);
  });
}

// Folds its rows as trees, a level at a time, so that short rows share strips and a long one has
// all the threads.
template <typename Real>
class TupleReduction<Real>::Batch {
 public:
  Batch(TupleReduction& reduction, Columns columns, std::span<const std::int64_t> starts)
      : reduction_(reduction),
        columns_(std::move(columns)),
        starts_(starts),
        made_nan_(rows()),
        partials_(columns_.size()) {
    for (std::int64_t gap = 1; add_level(gap); gap *= 2) {
    }
    // Last, each row is combined with the identity, which is stored after all the rows.
    std::vector<Pair>& last = levels_.emplace_back();
    for (std::size_t row = 0; row < rows(); ++row) {
      if (length(row) > 0) last.push_back({starts_[row], starts_.back()});
    }
  }

  Columns reduce() {
    Columns result = fold(Perturbation::none);
    std::int64_t shortest = kShortRow;
    for (std::size_t row = 0; row < rows(); ++row) {
      if (length(row) > 1) shortest = std::min(shortest, length(row));
    }
    // In a short row the few random perturbations may happen to cancel, so it gets more tries.
    const int tries = shortest < kShortRow ? 5 : 2;
    for (std::size_t key = 0; key <= columns_.size(); ++key) {
      if (key > 0 && !sort_by(key - 1)) continue;
      for (int attempt = 0; attempt < tries; ++attempt)
        widen(result, fold(attempt == 0 ? Perturbation::up : Perturbation::random));
    }
    for (std::vector<Value>& column : result) {
      for (std::size_t row = 0; row < rows(); ++row) {
        if (made_nan_[row] && !std::isfinite(column[row].value))
          column[row].error = Arithmetic<Real>::kInfinity;
      }
    }
    return result;
  }

 private:
  struct Pair {
    std::int64_t left;  // The result goes here.
    std::int64_t right;
  };

  std::size_t rows() const { return starts_.size() - 1; }
  std::int64_t length(std::size_t row) const { return starts_[row + 1] - starts_[row]; }

  bool add_level(std::int64_t gap) {
    std::vector<Pair> pairs;
    for (std::size_t row = 0; row < rows(); ++row) {
      for (std::int64_t at = starts_[row]; at + gap < starts_[row + 1]; at += 2 * gap)
        pairs.push_back({at, at + gap});
    }
    return !levels_.emplace_back(std::move(pairs)).empty();
  }

  void widen(Columns& result, const Columns& moved) const {
    for (std::size_t part = 0; part < result.size(); ++part) {
      for (std::size_t row = 0; row < rows(); ++row) {
        Value& own = result[part][row];
        const Real growth = 4 + std::sqrt(Real(length(row)));
        own.error = std::max(own.error, growth * distance(own.value, moved[part][row]));
      }
    }
  }

  // Sorts each row by one value of the tuple. Returns false if all were sorted already.
  bool sort_by(std::size_t part) {
    std::vector<std::pair<Real, std::int64_t>> order;
    order.reserve(starts_.back());
    for (const Value& x : columns_[part])
      order.emplace_back(std::isnan(x.value) ? 0 : x.value, order.size());
    bool changed = false;
    for (std::size_t row = 0; row < rows(); ++row) {
      const std::span own = std::span(order).subspan(starts_[row], length(row));
      if (std::ranges::is_sorted(own)) continue;
      changed = true;
      if (length(row) > kPairsToAThread) {
        tbb::parallel_sort(own.begin(), own.end());
      } else {
        std::ranges::sort(own);
      }
    }
    for (std::size_t k = 0; k < columns_.size() && changed; ++k) {
      partials_[k].resize(order.size());
      std::ranges::transform(order, partials_[k].begin(),
                             [&](const auto& item) { return columns_[k][item.second]; });
      std::swap(partials_[k], columns_[k]);
    }
    return changed;
  }

  // Reduces each row as a tree. The results carry only the errors of the last step.
  Columns fold(Perturbation perturbation) {
    for (std::size_t part = 0; part < columns_.size(); ++part) {
      partials_[part].reserve(columns_[part].size() + 1);
      partials_[part] = columns_[part];
      partials_[part].push_back(reduction_.identity_[part]);
    }
    for (const std::span<const Pair> level : levels_) {
      const std::uint64_t seed = random_.next();
      const auto combine_piece = [&](std::int64_t piece) {
        const std::int64_t end = std::min(std::ssize(level), (piece + 1) * kPairsToAThread);
        for (std::int64_t first = piece * kPairsToAThread; first < end; first += kStrip)
          combine(level.subspan(first, std::min<std::int64_t>(kStrip, end - first)), perturbation,
                  mix(seed + first));
      };
      const std::int64_t pieces = ceil_div(std::ssize(level), kPairsToAThread);
      pieces > 1 ? tbb::parallel_for(std::int64_t{0}, pieces, combine_piece) : combine_piece(0);
    }
    Columns results(columns_.size());
    for (std::size_t part = 0; part < results.size(); ++part) {
      for (std::size_t row = 0; row < rows(); ++row)
        results[part].push_back(partials_[part][length(row) > 0 ? starts_[row] : starts_.back()]);
    }
    return results;
  }

  void combine(std::span<const Pair> pairs, Perturbation perturbation, std::uint64_t seed) {
    Combiner<Real>& combiner = reduction_.combiners_.local();
    const int count = static_cast<int>(pairs.size());
    for (std::size_t part = 0; part < partials_.size(); ++part) {
      const Value* partials = partials_[part].data();
      Strip<Real>& left = combiner.argument(part, false);
      Strip<Real>& right = combiner.argument(part, true);
      for (int i = 0; i < count; ++i) {
        left.set(i, partials[pairs[i].left]);
        right.set(i, partials[pairs[i].right]);
      }
      for (Strip<Real>* strip : {&left, &right}) {
        const double* shares = shares_for(perturbation, seed++);
        vectorized([=] { perturb(*strip, shares, count); });
      }
    }
    combiner.combine(count);
    for (std::size_t part = 0; part < partials_.size(); ++part) {
      const Strip<Real>& results = combiner.result(part, count);
      Value* partials = partials_[part].data();
      for (int i = 0; i < count; ++i) {
        partials[pairs[i].left] = results[i];
        if (!std::isfinite(results.value[i])) note_nan(combiner, i, pairs[i].left);
      }
    }
  }

  // In another order, the infinity might not have become NaN.
  void note_nan(Combiner<Real>& combiner, int pair, std::int64_t place) {
    std::atomic<bool>& made_nan =
        made_nan_[std::ranges::upper_bound(starts_, place) - starts_.begin() - 1];
    if (!made_nan && combiner.made_nan(pair)) made_nan = true;
  }

  TupleReduction& reduction_;
  Columns columns_;
  std::span<const std::int64_t> starts_;
  std::vector<std::vector<Pair>> levels_;
  std::vector<std::atomic<bool>> made_nan_;  // By row.
  Columns partials_;
  Random random_{0};  // A row's bound must not depend on which thread had it.
};

template <typename Real>
TupleReduction<Real>::TupleReduction(const Operator& op, const Problem& problem,
                                     const std::vector<NodeType>& types,
                                     const Combination& combination)
    : combiners_(Combiner<Real>(op, problem, types, combination)),
      identity_(combiners_.local().identity()) {}

template <typename Real>
TupleReduction<Real>::Columns TupleReduction<Real>::reduce(Columns columns,
                                                           std::span<const std::int64_t> starts) {
  return Batch(*this, std::move(columns), starts).reduce();
}

template class Combiner<double>;
template class Combiner<long double>;
template class TupleReduction<double>;
template class TupleReduction<long double>;

}  // namespace warpfold::reference

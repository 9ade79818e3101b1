#include "lowering/lanes.hpp"

#include <algorithm>
#include <bit>

namespace warpfold::lowering {
namespace {

Expr take_runs(ir::Op op, Expr a, Expr b, std::size_t run) {
  return a.builder->compute(
      {.op = op, .operands = {a.id, b.id}, .integer = static_cast<std::int64_t>(run)}, a.type());
}

}  // namespace

std::vector<Expr> transpose_vectors(std::vector<Expr> vectors) {
  // Processors interleave within 16 bytes in one instruction. So squares of that width are first
  // moved as a whole, and then each is transposed in its place.
  constexpr std::size_t kInterleavedBytes = 16;
  const std::size_t side =
      std::min(vectors.size(), kInterleavedBytes / size_of(vectors[0].type().element));
  for (std::size_t run = vectors.size() / 2; run >= side; run /= 2) {
    for (std::size_t i = 0; i < vectors.size(); ++i) {
      if ((i & run) != 0) continue;
      const Expr even = take_runs(ir::Op::even_runs, vectors[i], vectors[i + run], run);
      vectors[i + run] = take_runs(ir::Op::odd_runs, vectors[i], vectors[i + run], run);
      vectors[i] = even;
    }
  }
  for (std::size_t round = 1; round < side; round *= 2) {
    std::vector<Expr> zipped;
    for (std::size_t i = 0; i < vectors.size(); ++i) {
      const std::size_t first = i / side * side + i % side / 2;
      zipped.push_back(take_runs(i % 2 == 0 ? ir::Op::zip_low : ir::Op::zip_high, vectors[first],
                                 vectors[first + side / 2], side));
    }
    vectors = std::move(zipped);
  }
  return vectors;
}

namespace {

Tuple merge_lanes(std::vector<Tuple> states,
                  const std::function<Tuple(const Tuple&, const Tuple&)>& merge) {
  states.resize(std::bit_ceil(states.size()), Tuple(states.back()));
  const auto mapped = [](const Tuple& state, const auto& function) {
    Tuple result;
    for (std::size_t k = 0; k < state.size(); ++k) result.push_back(function(state[k], k));
    return result;
  };
  for (Tuple& state : states) {
    for (int lanes = state[0].lanes() / 2; lanes >= std::ssize(states); lanes /= 2) {
      const auto half = [&](int first) {
        return mapped(state, [&](Expr value, std::size_t) {
          return value.builder->extract(value, first, lanes);
        });
      };
      const Tuple low = half(0);
      state = merge(low, half(lanes));
    }
  }
  for (std::size_t run = states.size() / 2; run > 0; run /= 2) {
    for (std::size_t i = 0; i < run; ++i) {
      const auto runs = [&](ir::Op op) {
        return mapped(states[i], [&](Expr value, std::size_t k) {
          return take_runs(op, value, states[i + run][k], run);
        });
      };
      const Tuple even = runs(ir::Op::even_runs);
      states[i] = merge(even, runs(ir::Op::odd_runs));
    }
  }
  return states.front();
}

}  // namespace

Tuple reduce_lanes(const Accumulator& accumulator, std::vector<Tuple> states) {
  return merge_lanes(std::move(states),
                     [&](const Tuple& x, const Tuple& y) { return accumulator.merge(x, y); });
}

Expr sum_lanes(const std::vector<Expr>& vectors) {
  std::vector<Tuple> states;
  for (const Expr vector : vectors) states.push_back({vector});
  return merge_lanes(std::move(states),
                     [](const Tuple& x, const Tuple& y) { return Tuple{x[0] + y[0]}; })[0];
}

std::vector<Term> split_lanes(const Term& term, int lanes) {
  Builder& b = *term.mask.builder;
  std::vector<Term> terms;
  for (int lane = 0; lane < lanes; ++lane) {
    terms.push_back(
        {{}, b.extract(term.mask, lane), term.position ? b.extract(term.position, lane) : Expr{}});
    for (const Expr value : term.values) terms.back().values.push_back(b.extract(value, lane));
  }
  return terms;
}

Partial identity_of(const Accumulator& accumulator, int lanes) {
  Partial partial{&accumulator, accumulator.identity()};
  for (Expr& value : partial.state) value = value.builder->broadcast(value, lanes);
  return partial;
}

Term make_term(const Accumulator& accumulator, Values& values, Expr mask, Expr position) {
  Term term{{}, mask, position};
  for (const auto& [operand, type] : accumulator.operands)
    term.values.push_back(values.get(operand, type));
  return term;
}

}  // namespace warpfold::lowering

#include "measure/inputs.hpp"

#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "base/numbers.hpp"
#include "measure/positions.hpp"
#include "problem/elements.hpp"

namespace warpfold {
namespace {

using Role = TensorDeclaration::Role;

// The kinds of test row. Each is there to expose a kind of bug.
enum class Row {
  random,
  integers,       // Sums are exact, so one dropped or doubled element shows.
  negative,       // A maximum that starts from 0 shows.
  ties,           // The first position must win.
  masked_prefix,  // A running maximum begins at -inf.
  one_nan,
  peak_at_end,  // The maximum is the last element, in a loop's tail.
  positive,     // A minimum that starts from 0 shows.
  all_masked,
  large,
  near_one,  // A product stays in range.
  offset,    // A variance from the sum of squares cancels.
  rising,    // A running maximum moves at every step.
  one_infinity,
  constant,  // It is its own mean, and deviates from that by exactly 0.
};
constexpr std::int64_t kKinds = static_cast<int>(Row::constant) + 1;

// The kinds repeat with this period, padded with random rows. It is prime, so that every position
// in a block of rows gets every kind.
constexpr std::int64_t kCycle = 17;

// Each round holds its inputs and bounds in memory, and is paid for by every candidate.
constexpr std::int64_t kElementsInAllRounds = std::int64_t{1} << 23;

// This many integers of magnitude at most 2 still sum exactly in f32, in any order.
constexpr std::int64_t kExactTerms = std::int64_t{1} << 22;

constexpr std::int64_t kGrain = 16384;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// In (-4, 4), and densest at 0.
double triangular(std::uint64_t bits) {
  return static_cast<double>(static_cast<std::int64_t>((bits >> 11) + (mix(bits) >> 11))) *
             0x1p-51 -
         4;
}

// The values of one row.
struct RowValues {
  Row kind;
  DType dtype;
  std::int64_t length;
  std::uint64_t seed;
  std::int64_t marked = static_cast<std::int64_t>(mix(~seed) % length);

  [[gnu::always_inline]] double at(std::int64_t i) const {
    const std::uint64_t bits = mix(seed + i);
    const double scale = is_integer(dtype) ? 25 : 1;
    const double x = saturates(dtype) ? any_byte(bits) : triangular(bits) * scale;
    const double sign = (bits & 1) != 0 ? -1 : 1;
    switch (kind) {
      case Row::random: break;
      case Row::integers: {
        const bool at_an_end = std::min(i, length - 1 - i) < 4096;
        const bool drawn = static_cast<std::int64_t>((bits >> 2) % length) < kExactTerms;
        return at_an_end || drawn ? sign * ((bits & 2) != 0 ? 2 : 1) : 0;
      }
      case Row::negative: return -1 - std::abs(x);
      case Row::ties: return i < marked ? 0 : std::clamp(std::round(triangular(bits)), -1.0, 1.0);
      case Row::masked_prefix: return i < std::max(marked, length / 2) ? -kInfinity : x;
      case Row::one_nan: return i == marked || (i > marked && bits % 64 == 0) ? std::nan("") : x;
      case Row::peak_at_end: return i == length - 1 ? 12 * scale : i == 0 ? -12 * scale : x;
      case Row::positive: return 1 + std::abs(x);
      case Row::all_masked: return -kInfinity;
      case Row::large: return triangular(bits) * large_scale();
      case Row::near_one: return is_float(dtype) ? 1 + x / (8 + static_cast<double>(length)) : sign;
      case Row::offset:
        return saturates(dtype) ? triangular(bits) + 100 : x + (is_half(dtype) ? 100 : 1000);
      case Row::rising: return scale * 40 * static_cast<double>(i) / static_cast<double>(length);
      case Row::one_infinity: return i == marked ? kInfinity : x;
      case Row::constant: return 200 * triangular(mix(seed));
    }
    return x;
  }

  // Any finite value of an 8-bit type. Most floats stay moderate, or the largest would hide the
  // rest.
  double any_byte(std::uint64_t bits) const {
    const auto byte = static_cast<std::uint8_t>(bits >> 8);
    if (is_small_integer(dtype)) return least_of(dtype) + byte;
    const double any = widen_float8(dtype, byte);
    return (bits >> 16) % 16 == 0 && std::isfinite(any) ? any : triangular(bits);
  }

  // As large as possible while a sum of squares stays finite.
  double large_scale() const {
    if (saturates(dtype)) return largest_of(dtype) / 2.0;
    return dtype == DType::f16 ? 1.5e4 : dtype == DType::i32 ? 5e8 : 1e14;
  }
};

// The dims along which a tensor varies, with its strides, as a layout that offset_of can walk.
Layout varying_part(const Problem& problem, const BoundTensor& tensor, IndexSet indices) {
  Layout part;
  for (const int d : problem.dims_of(indices)) {
    if (tensor.strides[d] == 0) continue;
    part.shape.push_back(problem.dims[d].size);
    part.strides.push_back(tensor.strides[d]);
  }
  return part;
}

std::int64_t count_rows(const Signature& signature, const Problem& problem, std::size_t tensor) {
  return varying_part(problem, problem.tensors[tensor], ~signature.reduced).elements();
}

template <typename KindOfRow>
Tensor fill_rows(const Signature& signature, const Problem& problem, std::size_t index,
                 std::uint64_t seed, const KindOfRow& kind_of) {
  const BoundTensor& bound = problem.tensors[index];
  Tensor tensor(bound.layout);
  if (tensor.storage.empty()) return tensor;

  const DType dtype = bound.layout.dtype;
  const Layout rows = varying_part(problem, bound, ~signature.reduced);
  const Layout along = varying_part(problem, bound, signature.reduced);
  const std::int64_t length = along.elements();
  std::byte* const origin = tensor.origin();
  const auto fill = [&](const tbb::blocked_range<std::int64_t>& range) {
    for (std::int64_t row = range.begin() / length; row * length < range.end(); ++row) {
      const std::int64_t start = offset_of(rows, row);
      const std::int64_t end = std::min(length, range.end() - row * length);
      const std::int64_t begin = std::max<std::int64_t>(0, range.begin() - row * length);
      const std::int64_t stride = along.shape.size() == 1 ? along.strides[0] : 0;
      with_dtype(dtype, [&](auto type) {
        const RowValues values{kind_of(row), type, length, mix(mix(seed + index) + row)};
        for (std::int64_t i = begin; i < end; ++i) {
          const std::int64_t step = stride != 0 ? i * stride : offset_of(along, i);
          const double value = values.at(i);
          write_element<type()>(origin + (start + step) * size_of(type),
                                type == DType::boolean ? static_cast<double>(value > 0) : value);
        }
      });
    }
  };
  const tbb::blocked_range<std::int64_t> all(0, rows.elements() * length, kGrain);
  // Only a dense tensor is filled in parallel, since in others two elements may share an address.
  if (all.end() * size_of(dtype) == bound.layout.bytes()) {
    tbb::parallel_for(all, fill);
  } else {
    std::ranges::fill(tensor.storage, kInputFiller);
    fill(all);
  }
  return tensor;
}

// The input whose rows get the edge cases.
int first_data_input(const Signature& signature) {
  const auto found = std::ranges::find(signature.tensors, Role::data, &TensorDeclaration::role);
  return static_cast<int>(found - signature.tensors.begin());
}

std::vector<Tensor> fill_inputs(const Problem& problem, const GivenInputs& given,
                                const std::function<Tensor(int)>& generate) {
  std::vector<Tensor> tensors(problem.tensors.size());
  for (int t = 0; t < std::ssize(tensors); ++t) {
    if (!problem.tensors[t].present || problem.tensors[t].output) continue;
    tensors[t] = given.contains(t) ? given.at(t) : generate(t);
  }
  return tensors;
}

// Fills the rows of the first data input, and of those like it, with `kind_at(row)`.
std::vector<Tensor> varied_inputs(const Operator& op, const Problem& problem, std::uint64_t seed,
                                  int round, const GivenInputs& given,
                                  Row (*kind_at)(std::int64_t)) {
  const Signature& signature = op.signature;
  const int first_input = first_data_input(signature);
  const std::int64_t first_row = round * count_rows(signature, problem, first_input);
  seed = mix(mix(seed) + round);
  return fill_inputs(problem, given, [&](int t) {
    if (signature.tensors[t].role != Role::data) return edge_positions(op, problem, t, seed);
    // A tensor that all rows share stays random, since one NaN in it would hide every other case.
    const bool own_rows =
        signature.tensors[t].index_set() == signature.tensors[first_input].index_set();
    return fill_rows(signature, problem, t, seed, [&](std::int64_t row) {
      return own_rows ? kind_at(first_row + row) : Row::random;
    });
  });
}

}  // namespace

std::vector<Tensor> random_inputs(const Signature& signature, const Problem& problem,
                                  std::uint64_t seed, const GivenInputs& given) {
  return fill_inputs(problem, given, [&](int t) {
    return signature.tensors[t].role == Role::data
               ? fill_rows(signature, problem, t, mix(seed),
                           [](std::int64_t) { return Row::random; })
               : random_positions(signature, problem, t, mix(seed));
  });
}

Tensor random_values(DType dtype, std::int64_t count, std::uint64_t seed) {
  const Problem problem{.dims = {{0, count}}, .tensors = {{contiguous(dtype, {count}), {1}}}};
  return fill_rows({.reduced = only(0)}, problem, 0, mix(seed),
                   [](std::int64_t) { return Row::random; });
}

std::vector<Tensor> edge_inputs(const Operator& op, const Problem& problem, std::uint64_t seed,
                                int round, const GivenInputs& given) {
  return varied_inputs(op, problem, seed, round, given, [](std::int64_t row) {
    return row % kCycle < kKinds ? static_cast<Row>(row % kCycle) : Row::random;
  });
}

std::vector<Tensor> moderate_inputs(const Operator& op, const Problem& problem, std::uint64_t seed,
                                    int round, const GivenInputs& given) {
  return varied_inputs(op, problem, seed, round, given, [](std::int64_t row) {
    constexpr std::array<Row, kModerateKinds> kRows = {Row::random, Row::integers, Row::negative,
                                                       Row::peak_at_end, Row::positive};
    return kRows[row % kModerateKinds];
  });
}

int edge_rounds(const Signature& signature, const Problem& problem, const GivenInputs& given) {
  const int first_input = first_data_input(signature);
  if (given.contains(first_input)) return 1;
  const std::int64_t rows = std::max<std::int64_t>(count_rows(signature, problem, first_input), 1);
  // Even the largest problem gets at least two rows in all: a random one and one of integers.
  return static_cast<int>(std::clamp(kElementsInAllRounds / count_visits(problem),
                                     ceil_div(2, rows), ceil_div(kKinds, rows)));
}

std::int64_t count_visits(const Problem& problem) {
  std::int64_t most = 1;
  for (const Extents& shape : problem.nest_shapes()) {
    most = std::max(most, Layout{.shape = shape}.elements());
  }
  for (const BoundTensor& tensor : problem.tensors) most = std::max(most, tensor.layout.elements());
  return most;
}

}  // namespace warpfold

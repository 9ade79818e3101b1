#include "measure/positions.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/numbers.hpp"
#include "measure/inputs.hpp"

namespace warpfold {
namespace {

using Role = TensorDeclaration::Role;

constexpr int kHugeSegments = 2;  // They share half of all elements.

Tensor tensor_of(const Layout& layout, const Extents& values) {
  Tensor tensor(layout);
  std::ranges::fill(tensor.storage, kInputFiller);
  for (std::int64_t i = 0; i < std::ssize(values); ++i) tensor.set(i, values[i]);
  return tensor;
}

Extents uniform_indices(std::int64_t count, std::int64_t extent, Random& random) {
  Extents indices(count);
  for (std::int64_t& index : indices) index = extent > 0 ? random.below(extent) : 0;
  return indices;
}

Extents uniform_offsets(std::int64_t count, std::int64_t extent, Random& random) {
  Extents offsets = uniform_indices(count, extent + 1, random);
  std::ranges::sort(offsets);
  offsets.back() = extent;
  offsets.front() = 0;
  return offsets;
}

Extents uneven_offsets(std::int64_t count, std::int64_t extent, Random& random) {
  Extents filled(count - 1);
  std::iota(filled.begin(), filled.end(), 1);
  random.shuffle(filled);
  filled.resize(filled.size() - (filled.size() + 2) / 4);
  Extents offsets(count);
  for (std::int64_t i = 0; i < extent && !filled.empty(); ++i) {
    const std::size_t among =
        i % 2 == 0 ? std::min<std::size_t>(kHugeSegments, filled.size()) : filled.size();
    ++offsets[filled[random.below(among)]];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

// The integer scalars that the operator compares this tensor with, such as the label that a loss
// ignores.
Extents compared_values(const Operator& op, const Problem& problem, int tensor) {
  const auto uncast = [&](NodeId id) -> const Node& {
    while (op.nodes[id].operation == Operation::cast) id = op.nodes[id].operands.front();
    return op.nodes[id];
  };
  Extents values;
  for (const Node& node : op.nodes) {
    if (!is_comparison(node.operation)) continue;
    for (const int side : {0, 1}) {
      const Node& own = uncast(node.operands[side]);
      const Node& other = uncast(node.operands[1 - side]);
      if (own.operation == Operation::load && own.item == tensor &&
          other.operation == Operation::scalar && op.signature.scalars[other.item].integer) {
        values.push_back(static_cast<std::int64_t>(problem.scalars[other.item]));
      }
    }
  }
  return values;
}

}  // namespace

Tensor random_positions(const Signature& signature, const Problem& problem, int tensor,
                        std::uint64_t seed) {
  const TensorDeclaration& declared = signature.tensors[tensor];
  const Layout& layout = problem.tensors[tensor].layout;
  const auto draw = declared.role == Role::offsets ? uniform_offsets : uniform_indices;
  Random random(seed + tensor);
  return tensor_of(layout, draw(layout.elements(), problem.extent(only(declared.target)), random));
}

Tensor edge_positions(const Operator& op, const Problem& problem, int tensor, std::uint64_t seed) {
  const TensorDeclaration& declared = op.signature.tensors[tensor];
  const Layout& layout = problem.tensors[tensor].layout;
  const std::int64_t extent = problem.extent(only(declared.target));
  const std::int64_t count = layout.elements();
  Random random(seed + tensor);
  if (declared.role == Role::offsets) {
    return tensor_of(layout, uneven_offsets(count, extent, random));
  }

  // For i64, the last value catches a kernel that truncates indices to 32 bits.
  Extents special = {extent - 1, 0, extent, -1,
                     layout.dtype == DType::i64 ? std::int64_t{1} << 32
                                                : std::numeric_limits<std::int32_t>::min()};
  random.shuffle(special);
  const Extents compared = compared_values(op, problem, tensor);
  special.insert(special.begin(), compared.begin(), compared.end());
  // At least half of the indices stay random. A single index is special in about half of the
  // rounds.
  special.resize(std::min<std::size_t>(special.size(), (count + random.below(2)) / 2));

  Extents indices = uniform_indices(count, extent, random);
  std::ranges::copy(special, indices.begin());
  random.shuffle(indices);
  return tensor_of(layout, indices);
}

}  // namespace warpfold

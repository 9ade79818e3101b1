#pragma once

#include <array>
#include <optional>

#include "schedule/tiled/byte_products.hpp"
#include "schedule/work.hpp"

// Finds the stages that the tiled family suits: those with one sweep, in which some operand lacks a
// kept index and so is read again and again.
//
// The names are those of a matrix product. The tile lies along two kept dims, m and n, and k stands
// for all the reduced dims. The larger operand, such as a layer's weights, varies along n.
namespace warpfold {

// One of the tile's two dims, and the part of the formula that does not vary along the other.
struct TileSide {
  std::optional<int> dim;  // Only m may be absent, as in a batch of 1.
  std::int64_t size = 1;
  std::vector<NodeId> operands;  // The largest such expressions. They are what staging stores.
  int loads = 0;                 // For one element of all the operands, as are the next three.
  int loaded_bytes = 0;
  int staged_bytes = 0;
  double instructions = 0;
  bool contiguous_along_k = true;  // Whether all of those loads are.
  bool contiguous_along_dim = true;
  bool is_stored_in_order = false;  // Whether the first output is contiguous along its dim.
};

struct TiledProfile {
  const Stage& stage;
  const Target& target;
  std::array<TileSide, 2> sides;  // m, then n.
  std::vector<int> batch;         // The other kept dims.

  // The reduced dims. A step is one point of the `looped` ones, and all points of the `unrolled`
  // ones, which are small: the weights that share a scale, say. Vectors lie along `vector_dim`, the
  // last of one of the two lists.
  std::vector<int> looped;
  std::vector<int> unrolled;
  int vector_dim = 0;

  std::vector<NodeId> streamed;  // The loads that vary along n, and are contiguous along k.
  // Those that are contiguous from one step to the next, and constant within one: a block's scales.
  std::vector<NodeId> across;  // n's loads that are contiguous along n instead.
  std::vector<NodeId> per_step;
  int element_bytes = 1;  // Of the largest load.
  int compute_bytes = 4;
  int accumulators = 0;       // The values of one output's state.
  int accumulator_bytes = 0;  // An upper bound.
  double instructions = 0;    // For each term, beyond those of the sides.
  int loads = 0;              // Likewise.

  std::vector<ByteProduct> byte_products;  // Empty unless the CPU can use them.

  const TileSide& m() const { return sides[0]; }
  const TileSide& n() const { return sides[1]; }
  bool unrolls_vector_dim() const { return !unrolled.empty() && unrolled.back() == vector_dim; }
  Advantage advantage() const;
};

std::optional<TiledProfile> find_tiling(const Stage& stage, const Target& target);

}  // namespace warpfold

#pragma once

#include <span>
#include <vector>

#include "schedule/stage.hpp"
#include "target/target.hpp"

// Facts about a stage's loads and arithmetic that the tiled and nested families share.
namespace warpfold {

// How much a family gains over the row-wise one, for a stage that both suit.
enum class Advantage { none, likely, certain };

// The nodes that `roots` need, in rising order. It does not look inside reductions.
std::vector<NodeId> needed_nodes(const Operator& op, std::span<const NodeId> roots);

// Those of the nodes that read memory.
std::vector<NodeId> loads_among(const Stage& stage, std::span<const NodeId> nodes);

int loaded_bytes(const Stage& stage, NodeId load);      // Of one element.
double loaded_volume(const Stage& stage, NodeId load);  // The bytes of all that it reads.

// Whether the load's elements along the dim are neighbours in memory.
bool is_contiguous(const Stage& stage, NodeId load, int dim);
bool varies_along(const Stage& stage, NodeId node, int dim);

// An estimate of the arithmetic instructions for one value of the node, with its conversions.
double count_instructions(const Stage& stage, NodeId node);

// Of the widest type that the stage computes or stores in, and at least 4.
int compute_bytes(const Stage& stage);

// Whether the target can run the stage, and no size is 0 or stride unknown.
bool can_tile(const Stage& stage, const Target& target);

// Whether the threads of such a block can exchange values by shuffles, which need whole warps.
inline bool can_shuffle(const Target& target, int threads) {
  return target.shuffles && threads % target.warp == 0;
}

}  // namespace warpfold

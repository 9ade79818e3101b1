#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operator/operator.hpp"

// Queries and clean-ups on an operator's expression graph.
namespace warpfold {

// A key for a node, given a name for each operand. Two nodes have the same key only if they are
// equal.
std::string spell_node(const Node& node, const std::vector<std::string>& operands);

// Drops the nodes and combinations that no output needs, and renumbers the rest.
void drop_unused_nodes(Operator& op);

// Whether the node is a centre: a mean that is subtracted from its own terms, or they from it, as
// in a variance. If a row's terms are all equal, a centre must be exactly that value, or its
// rounding error would look like a deviation.
bool is_centre(const Operator& op, NodeId node);

// Whether operand `k` of the gather is an input declared index(j). If such an index is out of
// range, a floating-point gather gives NaN instead of 0.
bool follows_index_input(const Operator& op, const Node& load, std::size_t k);

// An operator's CSR-style offsets. Where a value varies with both indices, `row` is the segment
// that contains `member`, so the two need only one loop.
struct Segments {
  int tensor = 0;  // The offsets.
  int row = 0;     // The index that numbers the segments.
  int member = 0;  // The index that the offsets cut into segments.

  bool ties(IndexSet set) const { return contains(set, row) && contains(set, member); }
};

std::optional<Segments> find_segments(const Signature& signature);

// The indices of `set` that need a loop. It drops the segments' `row` if `member` determines it.
IndexSet loop_indices(const Signature& signature, IndexSet set);

}  // namespace warpfold

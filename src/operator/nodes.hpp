#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operator/operator.hpp"

namespace warpfold {

// Text that is equal exactly for equal nodes, given a name for each operand.
std::string spell_node(const Node& node, const std::vector<std::string>& operands);

// Drops the nodes and combinations that no output needs, and renumbers the rest.
void drop_unused_nodes(Operator& op);

// Whether it is a mean that is subtracted from its own terms, or they from it. Of a row whose terms
// are all equal, such a mean must be exactly that value, or rounding would pass for a deviation.
bool is_centre(const Operator& op, NodeId node);

// Whether it is a gather at the values of an input that is declared index(j), through operand `k`.
// Out of range, that gives NaN and not 0, if the data has a NaN.
bool follows_index_input(const Operator& op, const Node& load, std::size_t k);

// An operator's offsets. Wherever a value varies with both indices, `row` is the segment that holds
// `member`, so the two make one loop.
struct Segments {
  int tensor = 0;
  int row = 0;
  int member = 0;

  bool ties(IndexSet set) const { return contains(set, row) && contains(set, member); }
};

std::optional<Segments> find_segments(const Signature& signature);

// `set` without an index that the others fix.
IndexSet loop_indices(const Signature& signature, IndexSet set);

}  // namespace warpfold

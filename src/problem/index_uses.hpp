#pragma once

#include <vector>

#include "problem/signature.hpp"

namespace warpfold {

// When a value of an index input that is out of range is a fault, as plain data, so that the
// runtime can tell without the operator's formulas. An ignored label, for one, is no fault.
struct IndexUses {
  enum class Operation {
    number,
    scalar,
    index,
    size,
    load,
    negate,
    abs,
    truncate,
    logical_not,
    add,
    subtract,
    multiply,
    divide,
    min,
    max,
    less,
    less_equal,
    equal,
    not_equal,
    logical_and,
    logical_or,
    select,
    reduce_any,
    reduce_sum,
    reduce_min,
    reduce_max,
  };
  struct Node {
    Operation operation = Operation::number;
    std::vector<int> operands;  // Earlier nodes.
    int item = 0;               // Which scalar, index or tensor.
    double number = 0;
    IndexSet free = 0;          // What the value varies with.
    IndexSet over = 0;          // What a reduction runs over.
    std::vector<int> gathered;  // For a load, the tensor's index that each operand stands in for.
  };
  // Both are nodes. `followed` varies with no index that `load` does not.
  struct Use {
    int load = 0;
    int followed = 0;  // True where the value leads a gather that an output needs out of range.
  };

  // Where a loop has both the index of the segments and that of their members, free or reduced, it
  // visits only the members of each segment.
  std::vector<Node> nodes;
  std::vector<Use> uses;
};

}  // namespace warpfold

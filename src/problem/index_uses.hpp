#pragma once

#include <vector>

#include "problem/signature.hpp"

// Tells the runtime when an out-of-range value in an index input is an error. It is one only if an
// output depends on the gather that uses it: an ignored label, for example, is not.
namespace warpfold {

// A small expression graph for that condition. It is plain data, since the runtime does not have
// the operator's formulas. find_index_uses builds it.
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
    floor,
    round,
    floor_divide,
    modulo,
    shift_left,
    shift_right,
    bit_and,
    bit_or,
    bit_xor,
  };
  struct Node {
    Operation operation = Operation::number;
    std::vector<int> operands;  // Earlier nodes.
    int item = 0;               // Which scalar, index or tensor.
    double number = 0;
    IndexSet free = 0;          // What the value varies with.
    IndexSet over = 0;          // What a reduction runs over.
    std::vector<int> gathered;  // For a load, which of the tensor's indices each operand supplies.
  };
  // One load of an index input. Both members are nodes, and `followed` varies only with indices
  // that `load` varies with.
  struct Use {
    int load = 0;
    // True where the value sends a gather out of range, and an output needs that gather.
    int followed = 0;
  };

  // A loop over both the segments' index and their elements' index, free or reduced, visits only
  // the elements of each segment.
  std::vector<Node> nodes;
  std::vector<Use> uses;
};

}  // namespace warpfold

#pragma once

#include "formats/kernels/expression.hpp"

// The parsed form of an Expression, which its parser and its evaluator share.
namespace warpfold {

struct Term {
  enum class Kind {
    constant,
    name,
    variable,
    local,
    list,           // Of its operands.
    comprehension,  // [operands[0] for `name` in operands[1] if operands[2]]
    subscript,
    conditional,  // operands[0] if operands[1] else operands[2]
    logical_or,
    logical_and,
    logical_not,
    chain,  // Comparisons. Each operand but the first has its `relation` to the one before.
    less,
    less_equal,
    greater,
    greater_equal,
    equal,
    not_equal,
    in,
    not_in,
    bit_or,
    bit_xor,
    bit_and,
    shift_left,
    shift_right,
    add,
    subtract,
    multiply,
    divide,
    floor_divide,
    modulo,
    power,
    negate,
    // Functions.
    min,
    max,
    abs,
    ceil,
    floor,
    cdiv,
    log2,
    to_int,
    to_float,
    range,
    len,
    identity,
  };

  Kind kind = Kind::constant;
  std::size_t offset = 0;
  std::vector<Term> operands;
  Value value;
  std::string name;
  int item = 0;  // A variable's number, or a local's position among the enclosing comprehensions.
  Kind relation = Kind::equal;
  int depth = 1;
};

struct Expression::Parsed {
  Snippet snippet;
  Term root;
  std::vector<int> variables;
};

}  // namespace warpfold

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "operator/syntax.hpp"
#include "problem/problem.hpp"

// An operator, as parsed and checked from its TOML file: a signature, and a graph of the
// expressions that compute its outputs. This graph is the "checked form". It corresponds to a
// compute definition in TVM, and says nothing of sizes or schedules.
namespace warpfold {

inline constexpr std::size_t kMaxOperatorBytes = 1 << 20;
inline constexpr std::size_t kMaxNodes = 2000;
inline constexpr std::size_t kMaxIndices = 16;
inline constexpr std::size_t kMaxTensors = 64;
inline constexpr std::size_t kMaxScalars = 64;

// Logs hold a hash of these enumerators' numbers, so new ones go at the end.
enum class Operation {
  number,
  scalar,
  index,
  size,
  load,
  negate,
  logical_not,
  abs,
  exp,
  log,
  sqrt,
  rsqrt,
  tanh,
  cast,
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
  reduce,
  argument,  // An input of a user's reducer; see Combination.
  floor_divide,
  modulo,
  shift_left,
  shift_right,
  bit_and,
  bit_or,
  bit_xor,
  erf,
  sin,
  cos,
  pow,
  floor,
  round,
  scan,  // Inclusive. Its `reducer` is sum, prod, min or max.
};

// Whether its value at one point needs its operands at other points.
constexpr bool is_reduction_or_scan(Operation operation) {
  return operation == Operation::reduce || operation == Operation::scan;
}

constexpr bool is_comparison(Operation operation) {
  using enum Operation;
  return operation == less || operation == less_equal || operation == equal ||
         operation == not_equal;
}

// Whether it takes conditions and gives one.
constexpr bool is_logical(Operation operation) {
  using enum Operation;
  return operation == logical_not || operation == logical_and || operation == logical_or;
}

// Whether it takes only integers.
constexpr bool is_bitwise(Operation operation) {
  using enum Operation;
  return operation == shift_left || operation == shift_right || operation == bit_and ||
         operation == bit_or || operation == bit_xor;
}

// Whether it is a function of real numbers, which gives floating point and is costly.
constexpr bool is_real_function(Operation operation) {
  using enum Operation;
  return operation == exp || operation == log || operation == sqrt || operation == rsqrt ||
         operation == tanh || operation == erf || operation == sin || operation == cos ||
         operation == pow;
}

// Whether it computes a number from numbers, all of one type.
constexpr bool is_arithmetic(Operation operation) {
  using enum Operation;
  return operation == negate || operation == abs || operation == add || operation == subtract ||
         operation == multiply || operation == divide || operation == min || operation == max ||
         operation == floor_divide || operation == modulo || operation == floor ||
         operation == round || is_bitwise(operation) || is_real_function(operation);
}

enum class Reducer { sum, prod, min, max, mean, argmin, argmax, custom };

constexpr bool finds_position(Reducer reducer) {
  return reducer == Reducer::argmin || reducer == Reducer::argmax;
}

using NodeId = int;

// One node of the expression graph. Named intermediates are inlined and equal nodes are shared, so
// equal expressions have equal ids.
struct Node {
  Operation operation = Operation::number;
  std::vector<NodeId> operands;
  int item = 0;  // Which scalar, index or tensor.
  double number = 0;
  bool integer = false;      // The number was written as an integer.
  DType dtype = DType::f32;  // Of a cast.
  Reducer reducer = Reducer::sum;
  IndexSet over = 0;  // The indices that a reduction runs over. A scan's is also in `free`.
  IndexSet free = 0;  // The indices that the value varies with.

  // For a load, which of the tensor's indices each operand supplies. Out of range, it reads 0 or,
  // if follows_index_input, NaN.
  std::vector<int> gathered;
  // For a reduction over segments, the tensor of offsets. The segments' index is then in `free`.
  std::optional<int> segment;
  // For a custom reduction or an argument, `item` is the number of its Combination. For the first,
  // `part` says which value of the tuple it is. For the second, it is the position among the left
  // and then the right arguments.
  int part = 0;
  bool typed = false;  // An argument has the type `dtype`, and not the problem's.
};

struct Output {
  int tensor = 0;
  NodeId value = 0;
  std::optional<int> segment;  // The offsets, if it is written as y[e in offsets[i]].
};

// One use of a user-defined reducer, like TVM's CommReducer. Each list has a node for each value of
// the tuple, and so do the operands of its reductions. None of these nodes varies with an index or
// contains a reduction.
struct Combination {
  std::vector<NodeId> identity;
  std::vector<NodeId> left;  // Argument nodes. The other lists are converted to their types.
  std::vector<NodeId> right;
  std::vector<NodeId> combined;
  std::string name;  // The reducer's, for messages.

  std::vector<NodeId> all() const {
    std::vector<NodeId> ids;
    for (const auto* list : {&identity, &left, &right, &combined}) {
      ids.insert(ids.end(), list->begin(), list->end());
    }
    return ids;
  }
};

// The file's [space] table. Only the space knows the knobs, so it checks their names and values.
struct SpaceDeclaration {
  struct Knob {
    Snippet name;
    std::vector<Snippet> values;
  };
  std::vector<Knob> knobs;
  std::vector<Snippet> constraints;
};

struct Operator {
  Signature signature;
  std::string description;
  std::vector<Node> nodes;  // Operands come before their users, and the outputs need every one.
  std::vector<Output> outputs;
  std::vector<Combination> combinations;  // Their nodes come before the reductions that use them.
  std::optional<double> empty;  // If set, the result of every reduction over an empty segment.
  SpaceDeclaration space;
  std::string file;
  std::string source;
  std::string example;  // The flags of a small problem, where "--shape 4x5" does not fit.

  // A hash of what is computed. Names, comments, layout and the space do not enter it.
  std::string meaning() const;
};

struct OperatorFile {
  std::string source;
  std::string name;  // For messages.
};

// A built-in operator's file, or the one at a path. Throws InputError.
OperatorFile read_operator_file(const std::string& name_or_path);

// These throw InputError, with the line and column if the file is at fault.
Operator parse_operator(std::string_view source, const std::string& file);
Operator load_operator(const std::string& name_or_path);

std::vector<std::string> builtin_operators();

}  // namespace warpfold

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operator/operator.hpp"

// Type inference for an operator's expression graph, given a problem's element types.
namespace warpfold {

struct NodeType {
  DType result = DType::f32;
  // The type that operands are converted to, except a select's condition.
  DType operands = DType::f32;
};

// The type of each node in this problem. None is narrow: those widen when they are loaded.
// Throws InputError where an output's type cannot hold what is computed.
std::vector<NodeType> infer_types(const Operator& op, const Problem& problem);

// The type that an output needs when the problem's is an integer or bool: f64 if it has fractions,
// i64 if it holds a sum or a product, and otherwise none, for the problem's own.
std::optional<DType> type_for_integers(const Operator& op, const Output& output);

// The message for a bitwise operator that is given floating point.
std::string describe_fraction_in(Operation bitwise);

}  // namespace warpfold

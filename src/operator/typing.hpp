#pragma once

#include <optional>
#include <vector>

#include "operator/operator.hpp"

namespace warpfold {

struct NodeType {
  DType result = DType::f32;
  DType operands = DType::f32;  // What they are converted to first, a select's condition aside.
};

// The type of each node in this problem. None is a half: those widen to f32 when they are loaded.
// Throws InputError where an output's type cannot hold what is computed.
std::vector<NodeType> infer_types(const Operator& op, const Problem& problem);

// An output's type where the problem's is an integer or bool, if it is not that one: f64 if it
// has fractions, and i64 if it holds a sum or a product.
std::optional<DType> type_for_integers(const Operator& op, const Output& output);

}  // namespace warpfold

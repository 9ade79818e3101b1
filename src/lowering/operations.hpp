#pragma once

#include <vector>

#include "ir/builder.hpp"
#include "schedule/stage.hpp"

// Emits the operations of the language that take several instructions, or whose meaning differs
// from the hardware's: Python's division and shifts, and the functions that the IR lacks.
namespace warpfold::lowering {

// `operands` have the node's operand type. The result is absent for any other operation.
ir::Expr emit_compound(const Stage& stage, NodeId id, const std::vector<ir::Expr>& operands);

}  // namespace warpfold::lowering

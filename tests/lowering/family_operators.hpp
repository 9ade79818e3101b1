#pragma once

#include <vector>

#include "operator/operator.hpp"

// Operators of the forms that the tiled and nested families take, spelled in many ways.
namespace warpfold::testing {

std::vector<Operator> tiled_operators();
std::vector<Operator> nested_operators();

}  // namespace warpfold::testing

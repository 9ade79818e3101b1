#pragma once

#include <string>
#include <vector>

#include "backends/source/dialect.hpp"
#include "ir/ir.hpp"
#include "target/target.hpp"

namespace warpfold::source {

// The comment that opens a file: what the kernels are for, and how to call them.
std::string preface(const ir::Program& program, const Target& target, const Dialect& dialect,
                    const std::vector<std::string>& parameter_names);

}  // namespace warpfold::source

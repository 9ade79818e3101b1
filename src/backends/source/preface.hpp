#pragma once

#include <string>
#include <vector>

#include "backends/source/dialect.hpp"
#include "ir/ir.hpp"
#include "target/target.hpp"

// Writes the comment at the top of generated source, which says what the kernels compute and how to
// launch them.
namespace warpfold::source {

std::string preface(const ir::Program& program, const Target& target, const Dialect& dialect,
                    const std::vector<std::string>& parameter_names);

}  // namespace warpfold::source

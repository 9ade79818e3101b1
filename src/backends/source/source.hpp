#pragma once

#include <string>

#include "backends/backend.hpp"

// The cuda and opencl back ends' code generator, which renders kernel IR as readable source.
namespace warpfold {

// CUDA C for an NVIDIA target, OpenCL C for an OpenCL one.
std::string render_source(const ir::Program& program, const Target& target);

}  // namespace warpfold

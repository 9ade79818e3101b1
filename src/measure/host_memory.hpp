#pragma once

#include <cstdint>

// How much host memory this process may use.
namespace warpfold {

// In bytes. It respects `ulimit -v` and `-d`, which the CPU device's own figure does not.
std::int64_t host_memory();

}  // namespace warpfold

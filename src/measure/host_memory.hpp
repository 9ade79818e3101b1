#pragma once

#include <cstdint>

namespace warpfold {

// In bytes, with what `ulimit -v` and `-d` leave, which no driver knows of.
std::int64_t host_memory();

}  // namespace warpfold

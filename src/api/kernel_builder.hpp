#pragma once

// Compiles the kernels of a PyTorch graph for the Python package, which runs this as a hidden
// subcommand so that our LLVM stays out of its process. Unlike `export`, it takes operators as
// text, and makes one kernel for each problem and no fallbacks.
namespace warpfold {

inline constexpr const char* kKernelBuilderCommand = "__kernels";

// Answers one JSON request from stdin on stdout, and ends the process. The request's `action` is:
//   signature  the text and signature of an operator, given as `source` or named by `op`
//   lookup     for each of `problems`, the config that the log `db` has, or null
//   build      compiles `problems` into the bundles that they name; for each, an error or null
[[noreturn]] void serve_kernel_builder();

}  // namespace warpfold

#pragma once

#include "base/pool.hpp"
#include "base/process.hpp"
#include "kernels/provider.hpp"

// Compiles candidates in parallel, in child processes. TVM calls this the builder.
namespace warpfold {

class RpcClient;

// The hidden subcommand that makes the program a compiler process.
inline constexpr const char* kCompilerCommand = "__compiler";

// Long-lived processes that compile any kernel from its recipe. LLVM can abort or hang, and in a
// child process that fails only one config.
class CompilerPool {
 public:
  CompilerPool(const Launcher& launcher, int jobs, Seconds timeout = Seconds(120));
  ~CompilerPool();

  // Waits for a free process. Thread-safe. Throws InputError if a toolchain is missing.
  Compiled compile(const KernelSpace& space, const Config& config, Runner runner = Runner::device);

  // For WorkerSettings::reference. The pool and the space must outlive the result.
  std::function<Candidate()> reference(const KernelSpace& space, Runner runner = Runner::device);

 private:
  Pool<RpcClient> pool_;
  Seconds timeout_;
};

// The main loop of a compiler process.
[[noreturn]] void serve_compiler();

}  // namespace warpfold

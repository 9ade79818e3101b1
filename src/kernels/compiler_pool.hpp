#pragma once

#include "base/pool.hpp"
#include "base/process.hpp"
#include "kernels/provider.hpp"

namespace warpfold {

class RpcClient;

// The hidden subcommand that makes the program a compiler process.
inline constexpr const char* kCompilerCommand = "__compiler";

// Long-lived processes that compile any kernel from its recipe. LLVM can abort or hang, and a
// process that does so costs only that one config.
class CompilerPool {
 public:
  CompilerPool(const Launcher& launcher, int jobs, Seconds timeout = Seconds(120));
  ~CompilerPool();

  // Any thread may call it; it waits for a free process. A missing toolchain is an InputError.
  Compiled compile(const KernelSpace& space, const Config& config, Runner runner = Runner::device);

 private:
  Pool<RpcClient> pool_;
  Seconds timeout_;
};

// The compiler process's side.
[[noreturn]] void serve_compiler();

}  // namespace warpfold

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "measure/worker.hpp"
#include "base/pool.hpp"
#include "schedule/schedule_space.hpp"

namespace warpfold {

// What a schedule is compiled to run on.
enum class Runner { device, emulator };

// In this process. Throws CompileError.
Candidate build_candidate(const OperatorSpace& space, const Config& config, Runner runner);

namespace ir {
struct Program;
}

// Of the kernels and their plan.
std::string fingerprint_code(const ir::Program& program);

struct Compiled {
  std::optional<Candidate> candidate;
  Outcome failure;   // Why there is none.
  std::string code;  // Its fingerprint.
  double milliseconds = 0;
};

// Long-lived processes, since LLVM can abort or hang. One that does costs that one config. The
// space must outlive them.
class CompilerPool {
 public:
  CompilerPool(const Launcher& launcher, const OperatorSpace& space, Runner runner, int jobs,
            Seconds timeout = Seconds(120));
  ~CompilerPool();

  // Any thread may call it; it waits for a free process. A missing toolchain is an InputError.
  Compiled compile(const Config& config);

 private:
  const OperatorSpace& space_;
  Pool<RpcClient> pool_;
  Seconds timeout_;
};

// The compiler's side.
[[noreturn]] void serve_compiler();

}  // namespace warpfold

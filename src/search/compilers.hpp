#pragma once

#include <memory>
#include <optional>
#include <string>

#include "measure/worker.hpp"
#include "search/pool.hpp"
#include "space/space.hpp"

namespace warpfold {

// What a schedule is compiled to run on.
enum class Runner { device, emulator };

// In this process. Throws CompileError.
Candidate build_candidate(const Stage& stage, const Schedule& schedule, const Target& target,
                          Runner runner);

struct Compiled {
  std::optional<Candidate> candidate;
  Outcome failure;   // Why there is none.
  std::string code;  // A fingerprint of the kernels and their plan.
  double milliseconds = 0;
};

// Long-lived processes, since LLVM can abort or hang. One that does costs that one schedule.
class Compilers {
 public:
  Compilers(const Launcher& launcher, const Space& space, Runner runner, int jobs,
            Seconds timeout = Seconds(120));
  ~Compilers();

  // Any thread may call it; it waits for a free process. A missing toolchain is an InputError.
  Compiled compile(const Schedule& schedule);

 private:
  Pool<Helper> pool_;
  Seconds timeout_;
};

// The compiler's side.
[[noreturn]] void serve_compiler();

}  // namespace warpfold

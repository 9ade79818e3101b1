#pragma once

#include <string>
#include <vector>

#include "devices/binary.hpp"
#include "log/log.hpp"
#include "base/process.hpp"
#include "problem/plan.hpp"
#include "base/pool.hpp"

namespace warpfold {

class RpcClient;

struct Built {
  std::string failure;  // If it is not empty, nothing else is set.
  std::string config;
  std::string code;  // Its fingerprint, as in the log.
  Plan plan;
  std::vector<Binary> binaries;  // The best first: a cubin, then its PTX.
};

// Compiler processes that take a whole recipe with each request, where CompilerPool serve one space.
class Builders {
 public:
  Builders(const Launcher& launcher, int jobs);
  ~Builders();

  // The config is as logged, or empty for the default. Any thread may call it; it waits for a free
  // process. A missing toolchain is an InputError.
  Built build(const Recipe& recipe, const std::string& config);

 private:
  Pool<RpcClient> pool_;
};

// The process's side.
[[noreturn]] void serve_builder();

}  // namespace warpfold

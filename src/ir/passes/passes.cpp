#include "ir/passes/passes.hpp"

#include <array>

namespace warpfold::ir {

Kernel run_passes(Kernel kernel, const Plan& plan, const Target& target) {
  struct Pass {
    std::string_view name;
    Kernel (*run)(Kernel, const Target&);
  };
  constexpr std::array<Pass, 6> kPasses = {{{"remove_dead_code", remove_dead_code},
                                            {"expand_math", expand_math},
                                            {"expand_casts", expand_casts},
                                            {"scalarize", scalarize},
                                            {"split_accesses", split_accesses},
                                            {"remove_dead_code", remove_dead_code}}};
  verify(kernel, plan, "building");
  for (const Pass& pass : kPasses) {
    kernel = pass.run(std::move(kernel), target);
    verify(kernel, plan, pass.name);
  }
  return kernel;
}

}  // namespace warpfold::ir

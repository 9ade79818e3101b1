#include <algorithm>

#include "ir/passes/passes.hpp"
#include "ir/visit.hpp"

namespace warpfold::ir {
namespace {

// Walks backwards, so that a value's users are seen before it. An assignment always stays, since a
// loop may read the variable earlier in its body.
void prune(Block& block, std::vector<bool>& used) {
  Block kept;
  for (auto statement = block.rbegin(); statement != block.rend(); ++statement) {
    const bool needed = match(
        *statement, [&](Compute& s) -> bool { return used[s.result]; },
        [&](Load& s) -> bool { return used[s.result]; },
        [&](Shuffle& s) -> bool { return used[s.result]; },
        [&](Declare& s) -> bool { return used[s.variable]; },
        [&](For& s) {
          prune(s.body, used);
          return !s.body.empty();
        },
        [&](If& s) {
          prune(s.then, used);
          prune(s.otherwise, used);
          return !s.then.empty() || !s.otherwise.empty();
        },
        [](auto&) { return true; });
    if (!needed) continue;
    for_each_operand(*statement, [&](Value operand) { used[operand] = true; });
    kept.push_back(std::move(*statement));
  }
  std::ranges::reverse(kept);
  block = std::move(kept);
}

}  // namespace

Kernel remove_dead_code(Kernel kernel, const Target& /*target*/) {
  std::vector<bool> used(kernel.types.size());
  prune(kernel.body, used);
  return kernel;
}

}  // namespace warpfold::ir

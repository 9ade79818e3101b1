#include "lowering/aliases.hpp"

#include <algorithm>

namespace warpfold::lowering {
namespace {

bool has_load(const Stage& stage, int tensor, bool gathered) {
  return std::ranges::any_of(stage.op.nodes, [&](const Node& node) {
    return node.operation == Operation::load && node.item == tensor &&
           node.gathered.empty() != gathered;
  });
}

// Whether only one thread accesses each of the tensor's elements.
bool is_private(const Stage& stage, int tensor) {
  const IndexSet looped = (stage.rows.kept | stage.rows.over) & ~stage.segment_owner();
  return stage.op.signature.tensors[tensor].index_set() == looped && stage.streamed[tensor] &&
         !has_load(stage, tensor, true);
}

}  // namespace

// A thread stores only in its last sweep, and after it has loaded the same elements. So it is
// enough that no other thread and no later stage reads them.
std::vector<Alias> find_aliases(const std::vector<StageNeeds>& stages) {
  std::vector<Alias> aliases;
  for (auto own = stages.begin(); own != stages.end(); ++own) {
    const Stage& stage = own->stage;
    const std::vector<BoundTensor>& tensors = stage.problem.tensors;
    for (int input = 0; input < stage.first_temporary; ++input) {
      const auto reads = [&](const StageNeeds& later) {
        return has_load(later.stage, input, false) || has_load(later.stage, input, true);
      };
      if (tensors[input].output || !is_private(stage, input) ||
          stage.op.signature.tensors[input].role != TensorDeclaration::Role::data ||
          std::any_of(own + 1, stages.end(), reads)) {
        continue;
      }
      for (const Output& output : stage.op.outputs) {
        if (output.tensor < stage.first_temporary && is_private(stage, output.tensor) &&
            tensors[output.tensor].layout.dtype == tensors[input].layout.dtype) {
          aliases.push_back({output.tensor, input});
        }
      }
    }
  }
  return aliases;
}

}  // namespace warpfold::lowering

#include "backends/source/folding.hpp"

#include <algorithm>
#include <type_traits>

namespace warpfold::source {
namespace {

using ir::Op;
using ir::Value;

constexpr int kDeepest = 3;  // Levels of operations below a statement's own.

// Statements are numbered in the order of the text.
struct Line {
  const ir::Block* block = nullptr;
  const ir::Compute* compute = nullptr;
  std::vector<Value> operands;
  Value assigned = ir::kNone;
  int loop_end = 0;  // For a loop, the number of the first line after it.
};

std::vector<Value> operands_of(const ir::Access& access, Value stored = ir::kNone) {
  return {access.offset, access.predicate, access.count, access.rank, stored};
}

void flatten(const ir::Block& block, const ir::Kernel& kernel, std::vector<Line>& lines) {
  for (const ir::Statement& statement : block) {
    const std::size_t at = lines.size();
    lines.push_back({&block});
    // An operand that the text holds several times is listed twice.
    const auto visit = [&]<typename Node>(const Node& node) {
      if constexpr (std::is_same_v<Node, ir::Compute>) {
        lines[at].compute = &node;
        lines[at].operands = node.operands;
        const bool integer_abs =
            node.op == Op::abs && is_integer(kernel.types[node.result].element);
        if (node.op == Op::broadcast || node.op == Op::extract || integer_abs) {
          lines[at].operands.push_back(node.operands[0]);
        }
      } else if constexpr (std::is_same_v<Node, ir::Load>) {
        lines[at].operands = operands_of(node.access);
      } else if constexpr (std::is_same_v<Node, ir::Store>) {
        lines[at].operands = operands_of(node.access, node.value);
      } else if constexpr (std::is_same_v<Node, ir::Shuffle>) {
        lines[at].operands = {node.value, node.lane};
        if (kernel.types[node.value].lanes > 1) lines[at].operands.push_back(node.value);
      } else if constexpr (std::is_same_v<Node, ir::Declare>) {
        lines[at].operands = {node.initial};
      } else if constexpr (std::is_same_v<Node, ir::Assign>) {
        lines[at].operands = {node.value};
        lines[at].assigned = node.variable;
      } else if constexpr (std::is_same_v<Node, ir::For>) {
        lines[at].operands = {node.begin, node.end};
        flatten(node.body, kernel, lines);
        lines[at].loop_end = static_cast<int>(lines.size());
      } else if constexpr (std::is_same_v<Node, ir::If>) {
        lines[at].operands = {node.condition};
        flatten(node.then, kernel, lines);
        flatten(node.otherwise, kernel, lines);
      }
    };
    std::visit(visit, statement.node);
  }
}

// What the lines after a value's definition do with it.
struct Uses {
  int count = 0;
  int last = 0;  // The last line whose text holds it, once its users are folded in turn.
  int depth = 0;
  const ir::Block* block = nullptr;
};

// Whether the variable may be assigned after line `first` and before line `last` has run for the
// last time.
bool changes(const std::vector<Line>& lines, Value variable, int first, int last) {
  for (int i = first + 1; i <= last; ++i) {
    if (lines[i].loop_end > last) {
      last = lines[i].loop_end;
      break;
    }
  }
  return std::any_of(lines.begin() + first, lines.begin() + std::max(first, last),
                     [&](const Line& line) { return line.assigned == variable; });
}

}  // namespace

std::vector<bool> choose_folded(const ir::Kernel& kernel) {
  std::vector<Line> lines;
  flatten(kernel.body, kernel, lines);
  std::vector<bool> folded(kernel.types.size());
  std::vector<Uses> all_uses(kernel.types.size());
  for (int i = static_cast<int>(lines.size()) - 1; i >= 0; --i) {
    const Line& line = lines[i];
    Uses passed_on{.last = i};
    if (const ir::Compute* compute = line.compute) {
      const Value value = compute->result;
      const Uses& uses = all_uses[value];
      const bool scalar = kernel.types[value].lanes == 1;
      if (compute->op == Op::read) {
        folded[value] = !changes(lines, compute->operands[0], i, uses.last);
      } else if (compute->op == Op::constant || compute->op == Op::parameter ||
                 compute->op == Op::extract) {
        folded[value] = scalar || uses.count == 1;
      } else if (compute->op != Op::active_mask) {
        folded[value] = uses.count == 1 && uses.block == line.block && uses.depth < kDeepest &&
                        kernel.hints[value].empty();
      }
      if (folded[value]) passed_on = {.last = std::max(i, uses.last), .depth = uses.depth + 1};
    }
    for (const Value operand : line.operands) {
      if (operand == ir::kNone) continue;
      Uses& uses = all_uses[operand];
      uses = {uses.count + 1, std::max(uses.last, passed_on.last), passed_on.depth, line.block};
    }
  }
  return folded;
}

}  // namespace warpfold::source

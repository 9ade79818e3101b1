#include "backends/source/folding.hpp"

#include <algorithm>

#include "ir/visit.hpp"

namespace warpfold::source {
namespace {

using ir::Op;
using ir::Value;

constexpr int kDeepest = 3;  // How deeply expressions may be nested in a statement.

// Statements are numbered in the order of the text.
struct Line {
  const ir::Block* block = nullptr;
  const ir::Statement* statement = nullptr;
  int loop_end = 0;  // For a loop, the number of the first line after it.
};

// Whether the statement's text holds an operand more than once.
bool repeats(const ir::Statement& statement, const ir::Kernel& kernel) {
  if (const auto* shuffle = std::get_if<ir::Shuffle>(&statement.node)) {
    return kernel.types[shuffle->value].lanes > 1;
  }
  const auto* compute = std::get_if<ir::Compute>(&statement.node);
  if (compute == nullptr) return false;
  return compute->op == Op::broadcast || compute->op == Op::extract ||
         (compute->op == Op::abs && is_integer(kernel.types[compute->result].element));
}

void flatten(const ir::Block& block, std::vector<Line>& lines) {
  for (const ir::Statement& statement : block) {
    const std::size_t at = lines.size();
    lines.push_back({&block, &statement});
    if (const auto* loop = std::get_if<ir::For>(&statement.node)) {
      flatten(loop->body, lines);
      lines[at].loop_end = static_cast<int>(lines.size());
    } else if (const auto* branch = std::get_if<ir::If>(&statement.node)) {
      flatten(branch->then, lines);
      flatten(branch->otherwise, lines);
    }
  }
}

// What the lines after a value's definition do with it.
struct Uses {
  int count = 0;
  int last = 0;  // The last line on which it appears, after its users are folded too.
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
                     [&](const Line& line) {
                       const auto* assign = std::get_if<ir::Assign>(&line.statement->node);
                       return assign != nullptr && assign->variable == variable;
                     });
}

}  // namespace

std::vector<bool> choose_folded(const ir::Kernel& kernel) {
  std::vector<Line> lines;
  flatten(kernel.body, lines);
  std::vector<bool> folded(kernel.types.size());
  std::vector<Uses> all_uses(kernel.types.size());
  for (int i = static_cast<int>(lines.size()) - 1; i >= 0; --i) {
    const Line& line = lines[i];
    Uses passed_on{.last = i};
    if (const auto* compute = std::get_if<ir::Compute>(&line.statement->node)) {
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
    const int times = repeats(*line.statement, kernel) ? 2 : 1;
    ir::for_each_operand(*line.statement, [&](Value operand) {
      Uses& uses = all_uses[operand];
      uses = {uses.count + times, std::max(uses.last, passed_on.last), passed_on.depth, line.block};
    });
  }
  return folded;
}

}  // namespace warpfold::source

#include "schedule/affine.hpp"

#include <algorithm>
#include <cmath>

namespace warpfold {
namespace {

// Sizes are at most 2^40, so these keep an exact form within an i64.
constexpr std::int64_t kLargestCoefficient = std::int64_t{1} << 18;
constexpr std::int64_t kLargestConstant = std::int64_t{1} << 41;

bool has_symbolic_size(const Problem& problem, int index) {
  return std::ranges::any_of(problem.dims,
                             [&](const Dim& dim) { return dim.index == index && dim.dynamic; });
}

bool is_constant_form(const AffineForm& form) {
  constexpr AffineForm::Coefficients kNone{};
  return form.is_exact && form.steps == kNone && form.sizes == kNone;
}

// a + factor * b
AffineForm add_multiple(AffineForm a, std::int64_t factor, const AffineForm& b) {
  a.irregular |= b.irregular;
  a.unknown_steps |= b.unknown_steps;
  a.is_exact = a.is_exact && b.is_exact;
  const auto add = [&](std::int64_t& to, std::int64_t term, std::int64_t limit) {
    const __int128 sum = to + __int128{factor} * term;
    const bool fits = sum >= -limit && sum <= limit;
    to = fits ? static_cast<std::int64_t>(sum) : 0;
    a.is_exact = a.is_exact && fits;
    return fits;
  };
  add(a.constant, b.constant, kLargestConstant);
  for (int i = 0; i < std::ssize(a.steps); ++i) {
    add(a.sizes[i], b.sizes[i], kLargestCoefficient);
    if (!add(a.steps[i], b.steps[i], kLargestCoefficient)) a.unknown_steps |= only(i);
  }
  return a;
}

AffineForm form_of(const Operator& op, const Problem& problem, const Node& node,
                   const std::vector<AffineForm>& forms) {
  const auto operand = [&](int k) -> const AffineForm& { return forms[node.operands[k]]; };
  AffineForm exact{.is_exact = true};
  switch (node.operation) {
    case Operation::number:
      if (std::abs(node.number) > kLargestConstant) break;
      exact.constant = static_cast<std::int64_t>(node.number);
      return exact;
    case Operation::index: exact.steps[node.item] = 1; return exact;
    case Operation::size:
      if (has_symbolic_size(problem, node.item)) {
        exact.sizes[node.item] = 1;
      } else {
        exact.constant = problem.extent(only(node.item));
      }
      return exact;
    case Operation::cast:
      if (node.dtype != DType::i64) break;
      return operand(0);
    case Operation::negate: return add_multiple(exact, -1, operand(0));
    case Operation::add: return add_multiple(operand(0), 1, operand(1));
    case Operation::subtract: return add_multiple(operand(0), -1, operand(1));
    case Operation::multiply: {
      for (const int k : {0, 1}) {
        if (is_constant_form(operand(k)))
          return add_multiple(exact, operand(k).constant, operand(1 - k));
      }
      const IndexSet in_both = op.nodes[node.operands[0]].free & op.nodes[node.operands[1]].free;
      return {operand(0).irregular | operand(1).irregular | in_both, node.free};
    }
    default: break;
  }
  return {node.free};
}

}  // namespace

std::optional<std::int64_t> AffineForm::step(int index) const {
  if (contains(irregular | unknown_steps, index)) return std::nullopt;
  return steps[index];
}

// The room below the least value, and above the largest, is linear in the sizes. A symbolic size
// is at least 1.
bool AffineForm::stays_within(const Problem& problem, int index) const {
  if (!is_exact) return false;
  for (const int sign : {1, -1}) {
    __int128 room = sign > 0 ? constant : -1 - constant;
    for (int i = 0; i < std::ssize(steps); ++i) {
      const std::int64_t worst_step = std::min<std::int64_t>(sign * steps[i], 0);
      const std::int64_t slope = sign * sizes[i] + worst_step + (sign < 0 && i == index ? 1 : 0);
      const std::int64_t size = problem.extent(only(i));
      const bool symbolic = has_symbolic_size(problem, i);
      if ((symbolic && slope < 0) || (size == 0 && (steps[i] != 0 || i == index))) return false;
      room += __int128{slope} * (symbolic ? std::min<std::int64_t>(size, 1) : size) - worst_step;
    }
    if (room < 0) return false;
  }
  return true;
}

// A node that is affine in some index is an i32 only where its range proves that it cannot wrap.
std::vector<AffineForm> find_affine_forms(const Operator& op, const Problem& problem,
                                          const std::vector<NodeType>& types) {
  std::vector<AffineForm> forms;
  for (const Node& node : op.nodes) {
    forms.push_back(is_integer(types[forms.size()].result) ? form_of(op, problem, node, forms)
                                                           : AffineForm{node.free});
  }
  return forms;
}

}  // namespace warpfold

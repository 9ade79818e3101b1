#include "operator/typing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/error.hpp"
#include "operator/value_range.hpp"

namespace warpfold {
namespace {

int rank(DType type) {
  switch (type) {
    case DType::boolean: return 0;
    case DType::i32: return 1;
    case DType::i64: return 2;
    case DType::f32: return 3;
    default: return 4;
  }
}

// Whether the node is a literal that takes the other operand's type, because that type can hold it.
bool adapts(const Node& node, DType other) {
  if (node.operation != Operation::number) return false;
  return is_float(other) || (node.integer && is_integer(other) && std::abs(node.number) < 0x1p31);
}

DType common_type(const Operator& op, const std::vector<NodeType>& types,
                  std::span<const NodeId> ids) {
  const DType a = types[ids.front()].result;
  const DType b = types[ids.back()].result;
  if (adapts(op.nodes[ids.front()], b)) return b;
  if (adapts(op.nodes[ids.back()], a)) return a;
  return rank(a) > rank(b) ? a : b;
}

// How wide a node's users need it to be computed, beyond what its operands make it.
struct Width {
  bool integers = false;   // As i64.
  bool reals = false;      // As f64.
  bool fractional = true;  // Every user converts it to floating point, so it need not be exact.
};

bool accumulates(const Node& node) {
  return is_reduction_or_scan(node.operation) &&
         (node.reducer == Reducer::sum || node.reducer == Reducer::prod);
}

// Whether operand `k` is a part of the node's value, and not a position, a condition, or given a
// type of its own.
bool flows_into(const Node& node, std::size_t k) {
  const Operation operation = node.operation;
  if (is_reduction_or_scan(operation))
    return !finds_position(node.reducer) && node.reducer != Reducer::custom;
  if (operation == Operation::select) return k > 0;
  return is_arithmetic(operation);
}

// Whether an integer result would change altogether if its operands were rounded.
bool needs_exact_operands(Operation operation) {
  return is_bitwise(operation) || operation == Operation::floor_divide ||
         operation == Operation::modulo;
}

// Propagates widths back from the outputs. Without this, integers would wrap on their way into a
// sum, a root or a wider output that could have held them.
std::vector<Width> find_widths(const Operator& op, const Problem& problem,
                               const std::vector<NodeType>& narrow) {
  std::vector<Width> widths(op.nodes.size());
  const auto demand = [&](NodeId id, Width asked) {
    Width& own = widths[id];
    own = {own.integers || asked.integers, own.reals || asked.reals,
           own.fractional && asked.fractional};
  };
  for (const Output& output : op.outputs) {
    const DType stored = problem.tensors[output.tensor].layout.dtype;
    demand(output.value, {stored == DType::i64 || is_float(stored) || saturates(stored),
                          stored == DType::f64, is_float(stored)});
  }
  for (const Combination& combination : op.combinations) {
    for (const NodeId id : combination.all()) widths[id].fractional = false;
  }
  for (auto id = static_cast<NodeId>(op.nodes.size()); id-- > 0;) {
    const Node& node = op.nodes[id];
    const bool real = is_float(narrow[id].operands);
    widths[id].integers |= accumulates(node);
    Width own = widths[id];
    if (!real && needs_exact_operands(node.operation)) own = {own.integers, false, false};
    for (std::size_t k = 0; k < node.operands.size(); ++k) {
      demand(node.operands[k], flows_into(node, k)
                                   ? Width{own.integers || real, own.reals, own.fractional || real}
                                   : Width{.fractional = false});
    }
  }
  return widths;
}

DType widened(DType type, const Node& node, const Problem& problem, Width width) {
  if (is_float(type)) return width.reals ? DType::f64 : type;
  const bool may_overflow = accumulates(node) || node.operation == Operation::multiply;
  if (may_overflow && width.fractional && !is_float(problem.dtype)) return DType::f64;
  const bool only_chooses = node.operation == Operation::min || node.operation == Operation::max ||
                            (is_reduction_or_scan(node.operation) && !accumulates(node));
  return width.integers && !only_chooses ? DType::i64 : type;
}

NodeType infer(const Operator& op, const Problem& problem, const std::vector<NodeType>& types,
               const Node& node, Width width) {
  const DType real = is_float(problem.dtype) ? arithmetic_type(problem.dtype) : DType::f64;
  const auto same = [](DType type) { return NodeType{type, type}; };
  switch (node.operation) {
    case Operation::number: return same(node.integer ? DType::i64 : real);
    case Operation::scalar:
      return same(op.signature.scalars[node.item].integer ? DType::i64 : real);
    case Operation::index:
    case Operation::size: return same(DType::i64);
    case Operation::load: {
      const DType loaded = arithmetic_type(problem.tensors[node.item].layout.dtype);
      return {loaded, node.gathered.empty() ? loaded : DType::i64};
    }
    case Operation::argument: return same(arithmetic_type(node.typed ? node.dtype : problem.dtype));
    case Operation::cast: return {arithmetic_type(node.dtype), types[node.operands[0]].result};
    case Operation::select:
      return same(common_type(op, types, std::span(node.operands).subspan(1)));
    case Operation::logical_not:
    case Operation::logical_and:
    case Operation::logical_or: return same(DType::boolean);
    default: break;
  }
  if (node.reducer == Reducer::custom) return types[op.combinations[node.item].left[node.part]];
  const DType common = common_type(op, types, node.operands);
  const DType number = common == DType::boolean ? DType::i64 : common;
  const auto wide = [&](DType type) { return same(widened(type, node, problem, width)); };
  const DType fraction = is_float(common) ? common : real;
  if (is_comparison(node.operation)) return {DType::boolean, number};
  if (finds_position(node.reducer)) return {DType::i64, number};
  const bool divides = node.operation == Operation::divide || node.reducer == Reducer::mean;
  return wide(divides || is_real_function(node.operation) ? fraction : number);
}

std::vector<NodeType> infer_all(const Operator& op, const Problem& problem,
                                const std::vector<Width>& widths) {
  std::vector<NodeType> types;
  types.reserve(op.nodes.size());
  for (const Node& node : op.nodes)
    types.push_back(infer(op, problem, types, node, widths[types.size()]));
  return types;
}

std::vector<NodeType> narrow_types(const Operator& op, const Problem& problem) {
  return infer_all(op, problem, std::vector(op.nodes.size(), Width{.fractional = false}));
}

// Whether the node itself is a small integer, or takes an integer apart.
bool unpacks(const Problem& problem, const Node& node) {
  if (node.operation == Operation::load)
    return is_small_integer(problem.tensors[node.item].layout.dtype);
  if (node.operation == Operation::cast) return is_small_integer(node.dtype);
  return needs_exact_operands(node.operation);
}

// Computes in i32 each node whose range, and its operands', proves that this changes no value. Only
// nodes that come from small or unpacked integers are tried, as others' ranges are seldom known.
void fit_in_i32(const Operator& op, const Problem& problem, std::vector<NodeType>& types) {
  const std::vector<std::optional<ValueRange>> ranges = value_ranges(op, problem, types);
  const auto fits = [&](NodeId id) {
    const Node& node = op.nodes[id];
    if (node.operation == Operation::number) return adapts(node, DType::i32);
    return ranges[id] && ranges[id]->fits(DType::i32);
  };
  std::vector<bool> unpacked;
  for (NodeId id = 0; id < std::ssize(op.nodes); ++id) {
    const Node& node = op.nodes[id];
    unpacked.push_back(
        unpacks(problem, node) ||
        std::ranges::any_of(node.operands, [&](NodeId each) { return unpacked[each]; }));
    if (node.operation == Operation::cast) types[id].operands = types[node.operands[0]].result;
    if (!unpacked[id] || !std::ranges::all_of(node.operands, fits)) continue;
    const bool computes =
        is_arithmetic(node.operation) || node.operation == Operation::select || accumulates(node);
    if (is_comparison(node.operation) && is_integer(types[id].operands)) {
      types[id].operands = DType::i32;
    } else if (computes && types[id].result != DType::boolean && fits(id)) {
      types[id] = {DType::i32, DType::i32};
    }
  }
}

// A fraction that became a whole number at each step would make the result depend on the order.
void check_tuple(const Operator& op, const std::vector<NodeType>& types, const Node& reduction) {
  const Combination& combination = op.combinations[reduction.item];
  for (std::size_t part = 0; part < combination.left.size(); ++part) {
    const DType type = types[combination.left[part]].result;
    for (const NodeId id :
         {combination.identity[part], combination.combined[part], reduction.operands[part]}) {
      if (is_float(types[id].result) && !is_float(type)) {
        fail(
            "{} gives fractions to value {} of a reducer's tuple, which is {}; declare it f32 or "
            "f64",
            op.signature.name, part + 1, name(type));
      }
    }
  }
}

}  // namespace

std::vector<NodeType> infer_types(const Operator& op, const Problem& problem) {
  std::vector<NodeType> types =
      infer_all(op, problem, find_widths(op, problem, narrow_types(op, problem)));
  for (const Node& node : op.nodes) {
    if (node.reducer == Reducer::custom) check_tuple(op, types, node);
    if (is_bitwise(node.operation) && is_float(types[&node - op.nodes.data()].operands))
      fail("in {}, {}", op.signature.name, describe_fraction_in(node.operation));
    if (node.segment && op.empty && *op.empty != std::trunc(*op.empty) &&
        !is_float(types[&node - op.nodes.data()].result)) {
      fail("{} reduces whole numbers here, so 'empty' cannot be {}", op.signature.name, *op.empty);
    }
  }
  for (const Output& output : op.outputs) {
    const DType stored = problem.tensors[output.tensor].layout.dtype;
    if (is_float(types[output.value].result) && !is_float(stored) && !saturates(stored)) {
      const TensorDeclaration& declared = op.signature.tensors[output.tensor];
      fail("{} gives fractions, which {} cannot hold as {}; {}", op.signature.name, declared.name,
           name(stored),
           declared.dtype ? fmt::format("declare it f32, or write cast(..., {})", name(stored))
                          : fmt::format("pass --dtype {}=f32", declared.name));
    }
  }
  fit_in_i32(op, problem, types);
  return types;
}

std::string describe_fraction_in(Operation bitwise) {
  if (bitwise == Operation::bit_xor)
    return "'^' is the exclusive or of integers, but gets floating point; for a power, write "
           "pow(x, y)";
  const char* sign = bitwise == Operation::bit_and      ? "&"
                     : bitwise == Operation::bit_or     ? "|"
                     : bitwise == Operation::shift_left ? "<<"
                                                        : ">>";
  return fmt::format(
      "'{}' takes integers, but gets floating point; give its tensors an integer type such as u8, "
      "or write cast(..., i32)",
      sign);
}

std::optional<DType> type_for_integers(const Operator& op, const Output& output) {
  Problem problem{.dtype = DType::i32};
  for (const TensorDeclaration& tensor : op.signature.tensors)
    problem.tensors.push_back({{tensor.dtype.value_or(DType::i32)}});
  if (is_float(narrow_types(op, problem)[output.value].result)) return DType::f64;

  std::vector<bool> sums;  // By node: whether its value holds a sum or a product.
  for (const Node& node : op.nodes) {
    bool holds = accumulates(node);
    for (std::size_t k = 0; k < node.operands.size(); ++k)
      holds = holds || (flows_into(node, k) && sums[node.operands[k]]);
    sums.push_back(holds);
  }
  return sums[output.value] ? std::optional(DType::i64) : std::nullopt;
}

}  // namespace warpfold

#include "operator/checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/counted.hpp"
#include "base/suggest.hpp"
#include "operator/nodes.hpp"
#include "operator/typing.hpp"
#include "problem/suggest_dtype.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

using Kind = Syntax::Kind;
using Role = TensorDeclaration::Role;

struct Function {
  std::string_view name;
  Operation operation;
  std::size_t arity;
};

constexpr auto kFunctions = std::to_array<Function>({
    {"abs", Operation::abs, 1},
    {"exp", Operation::exp, 1},
    {"log", Operation::log, 1},
    {"sqrt", Operation::sqrt, 1},
    {"rsqrt", Operation::rsqrt, 1},
    {"tanh", Operation::tanh, 1},
    {"erf", Operation::erf, 1},
    {"sin", Operation::sin, 1},
    {"cos", Operation::cos, 1},
    {"floor", Operation::floor, 1},
    {"round", Operation::round, 1},
    {"pow", Operation::pow, 2},
    {"min", Operation::min, 2},
    {"max", Operation::max, 2},
    {"select", Operation::select, 3},
    {"cast", Operation::cast, 2},
    {"size", Operation::size, 1},
});

constexpr int kMostFactors = 8;  // Of a power that becomes a product.

}  // namespace

std::vector<Syntax> flatten(std::span<const Syntax> subscripts) {
  std::vector<Syntax> flat;
  for (const Syntax& each : subscripts) {
    if (each.kind == Kind::split) {
      flat.insert(flat.end(), each.children.begin(), each.children.end());
    } else {
      flat.push_back(each.kind == Kind::rest || each.kind == Kind::segment ? each.children[0]
                                                                           : each);
    }
  }
  return flat;
}

NodeId FormulaChecker::check(const Syntax& syntax, IndexSet scope) {
  switch (syntax.kind) {
    case Kind::number: {
      const double value = parse_number(syntax.text, "number");
      const bool whole = syntax.text.find_first_not_of("0123456789") == std::string::npos;
      // Numbers are held as doubles, which would round a larger one unseen.
      if (whole && value >= 0x1p53) {
        fail_at(syntax, "a whole number must be below 2^53; write a real one as 1e18");
      }
      return add({.number = value, .integer = whole});
    }
    case Kind::name:
    case Kind::subscript: return check_name(syntax, scope);
    case Kind::unary: {
      if (syntax.text == "!") {
        return add({Operation::logical_not, {check_condition(syntax.children[0], scope)}});
      }
      const NodeId operand = check(syntax.children[0], scope);
      const Node& node = op_.nodes[operand];
      if (node.operation != Operation::number) return add({Operation::negate, {operand}});
      return add({.number = -node.number, .integer = node.integer});
    }
    case Kind::binary: return check_binary(syntax, scope);
    case Kind::call: return check_call(syntax, scope);
    case Kind::reduction: return check_reduction(syntax, scope, 1).front();
    case Kind::split:
    case Kind::rest:
    case Kind::segment: fail_at(syntax, "this names indices, and is not a value");
    case Kind::string: break;
  }
  fail_at(syntax, "a formula cannot hold quoted text");
}

NodeId FormulaChecker::check_name(const Syntax& syntax, IndexSet scope) {
  const Signature& signature = op_.signature;
  const std::string& name = syntax.text;
  if (syntax.kind == Kind::name) {
    if (locals_ && locals_->contains(name)) return locals_->at(name);
    if (name == "inf") return add({.number = std::numeric_limits<double>::infinity()});
    if (name == "nan") return add({.number = std::numeric_limits<double>::quiet_NaN()});
    if (const int s = position_of(signature.scalars, name); s >= 0) {
      return add({.operation = Operation::scalar, .item = s});
    }
    if (is_index(syntax) && !locals_) {
      require_in_scope(syntax, scope);
      const int index = find_index(syntax);
      return add({.operation = Operation::index, .item = index, .free = only(index)});
    }
  }
  if (locals_) {
    fail_at(syntax,
            fmt::format("unknown name '{}'; a reducer sees scalars and, in 'combine', a.NAME, "
                        "b.NAME and its own earlier formulas",
                        name));
  }
  const auto definition = definitions_.find(name);
  const bool defined = definition != definitions_.end();
  const int t = position_of(signature.tensors, name);
  if (!defined && t < 0) {
    std::vector<std::string_view> names;
    for (const auto& tensor : signature.tensors) names.emplace_back(tensor.name);
    for (const auto& scalar : signature.scalars) names.emplace_back(scalar.name);
    for (const auto& [earlier, formula] : definitions_) names.emplace_back(earlier);
    fail_at(syntax,
            fmt::format("unknown name '{}'; it is not an input, a scalar or an earlier formula{}",
                        name, did_you_mean(name, names)));
  }
  if (!defined && signature.tensors[t].output) {
    fail_at(syntax, fmt::format("the output '{}' is used before it is defined", name));
  }
  if (!defined) return check_load(syntax, t, scope);

  require_as_declared(syntax, definition->second.indices, false, scope);
  const NodeId value = definition->second.value;
  if ((op_.nodes[value].free & ~scope) != 0) {
    fail_at(syntax, fmt::format("'{}' is defined by segment, so it can be used only in one", name));
  }
  return value;
}

NodeId FormulaChecker::check_load(const Syntax& syntax, int tensor, IndexSet scope) {
  const TensorDeclaration& declared = op_.signature.tensors[tensor];
  if (declared.role == Role::offsets) {
    fail_at(syntax, fmt::format("offsets are not values; a segment's length is sum({} in {}: 1)",
                                op_.signature.indices[declared.target],
                                spell(declared.name, declared.indices)));
  }
  require_as_declared(syntax, declared.indices, !declared.fallback, scope);
  Node node{.operation = Operation::load, .item = tensor};
  const std::vector<Syntax> subscripts = flatten(syntax.children);
  for (std::size_t k = 0; k < subscripts.size(); ++k) {
    const int index = declared.indices[k];
    if (is_index(subscripts[k])) {
      node.free |= only(index);
    } else {
      node.operands.push_back(check_position(subscripts[k], index, scope));
      node.gathered.push_back(index);
    }
  }
  return add(std::move(node));
}

NodeId FormulaChecker::check_position(const Syntax& syntax, int index, IndexSet scope) {
  const Signature& signature = op_.signature;
  const NodeId id = check(syntax, scope);
  if (sorts_[id] != Sort::whole) {
    fail_at(syntax, fmt::format("a position must be a whole number, such as an input declared "
                                "index({}), or cast(..., i64)",
                                signature.indices[index]));
  }
  if (op_.nodes[id].operation != Operation::load) return id;
  const TensorDeclaration& source = signature.tensors[op_.nodes[id].item];
  if (source.role == Role::index && source.target != index) {
    fail_at(syntax,
            fmt::format("'{}' holds positions along {}, but here it stands for {}", source.name,
                        signature.indices[source.target], signature.indices[index]));
  }
  return id;
}

// A different index in a subscript is far more often a typo than a gather, so it is refused.
void FormulaChecker::require_as_declared(const Syntax& syntax, const std::vector<int>& declared,
                                         bool gathers, IndexSet scope) const {
  const std::vector<Syntax> subscripts = flatten(syntax.children);
  bool matches = subscripts.size() == declared.size();
  for (std::size_t k = 0; k < subscripts.size() && matches; ++k) {
    const Syntax& subscript = subscripts[k];
    const bool value = subscript.kind != Kind::name || definitions_.contains(subscript.text) ||
                       position_of(op_.signature.scalars, subscript.text) >= 0 ||
                       position_of(op_.signature.tensors, subscript.text) >= 0;
    if (value && !gathers) fail_at(subscript, "only an input with no default can be gathered");
    matches = value || find_index(subscript) == declared[k];
  }
  if (!matches) {
    fail_at(syntax, fmt::format("'{}' must be written as it was declared: {}", syntax.text,
                                spell(syntax.text, declared)));
  }
  for (const Syntax& subscript : subscripts) {
    if (is_index(subscript)) require_in_scope(subscript, scope);
  }
}

NodeId FormulaChecker::check_binary(const Syntax& syntax, IndexSet scope) {
  static const std::map<std::string, Operation> operations = {
      {"+", Operation::add},           {"-", Operation::subtract},
      {"*", Operation::multiply},      {"/", Operation::divide},
      {"<", Operation::less},          {">", Operation::less},
      {"<=", Operation::less_equal},   {">=", Operation::less_equal},
      {"==", Operation::equal},        {"!=", Operation::not_equal},
      {"&&", Operation::logical_and},  {"||", Operation::logical_or},
      {"//", Operation::floor_divide}, {"%", Operation::modulo},
      {"<<", Operation::shift_left},   {">>", Operation::shift_right},
      {"&", Operation::bit_and},       {"|", Operation::bit_or},
      {"^", Operation::bit_xor}};
  Node node{operations.at(syntax.text)};
  for (const Syntax& child : syntax.children) {
    node.operands.push_back(is_logical(node.operation) ? check_condition(child, scope)
                                                       : check(child, scope));
  }
  if (is_bitwise(node.operation)) return check_bitwise(syntax, std::move(node));
  if (syntax.text.starts_with('>')) std::ranges::reverse(node.operands);
  return add(std::move(node));
}

NodeId FormulaChecker::check_bitwise(const Syntax& syntax, Node node) {
  const Sort least = std::min(sorts_[node.operands[0]], sorts_[node.operands[1]]);
  if (least == Sort::real) fail_at(syntax, describe_fraction_in(node.operation));
  if (least == Sort::condition) {
    if (node.operation == Operation::bit_and) node.operation = Operation::logical_and;
    if (node.operation == Operation::bit_or) node.operation = Operation::logical_or;
    if (node.operation == Operation::bit_xor) node.operation = Operation::not_equal;
  }
  return add(std::move(node));
}

// A power as a product, if its exponent is a small whole literal.
std::optional<NodeId> FormulaChecker::multiply_out(const Node& power) {
  const Node exponent = op_.nodes[power.operands[1]];
  const double count = std::abs(exponent.number);
  if (exponent.operation != Operation::number || count != std::trunc(count) || count < 1 ||
      count > kMostFactors) {
    return std::nullopt;
  }
  NodeId base = power.operands[0];
  const NodeId one = add({.number = 1, .integer = exponent.integer});
  if (exponent.number < 0) {
    // Inverting first keeps the product from overflowing where the result does not.
    base = add({Operation::divide, {one, base}});
  } else if (count == 1 || (!exponent.integer && sorts_[base] != Sort::real)) {
    base = add({Operation::multiply, {base, one}});  // It takes the exponent's type.
  }
  std::optional<NodeId> product;
  for (auto left = static_cast<int>(count); left > 0; left /= 2) {
    if (left % 2 == 1) product = product ? add({Operation::multiply, {*product, base}}) : base;
    if (left > 1) base = add({Operation::multiply, {base, base}});
  }
  return product;
}

NodeId FormulaChecker::check_call(const Syntax& syntax, IndexSet scope) {
  const std::vector<Syntax>& arguments = syntax.children;
  const auto* function = std::ranges::find(kFunctions, syntax.text, &Function::name);
  if (function == kFunctions.end() || arguments.size() != function->arity) {
    if (is_reducer(syntax.text)) {
      fail_at(syntax,
              fmt::format("name the index to reduce over, as in {}(n: x[m, n])", syntax.text));
    }
    if (find_scan(syntax.text)) {
      fail_at(syntax,
              fmt::format("name the index to scan along, as in {}(n: x[m, n])", syntax.text));
    }
    if (function != kFunctions.end()) {
      fail_at(syntax, fmt::format("{} takes {}, not {}", syntax.text,
                                  counted(function->arity, "argument"), arguments.size()));
    }
    std::vector<std::string_view> names(kFunctions.size());
    std::ranges::transform(kFunctions, names.begin(), &Function::name);
    fail_at(syntax, fmt::format("unknown function '{}'; there are {}{}", syntax.text,
                                fmt::join(names, ", "), did_you_mean(syntax.text, names)));
  }
  Node node{function->operation};
  if (node.operation == Operation::size) {
    node.item = find_index(arguments[0]);
  } else if (node.operation == Operation::cast) {
    node.operands = {check(arguments[0], scope)};
    node.dtype = find_type(arguments[1]);
  } else {
    for (const Syntax& argument : arguments) {
      const bool condition = node.operation == Operation::select && node.operands.empty();
      node.operands.push_back(condition ? check_condition(argument, scope)
                                        : check(argument, scope));
    }
  }
  if (node.operation == Operation::pow) {
    if (const std::optional<NodeId> product = multiply_out(node)) return *product;
  }
  return add(std::move(node));
}

NodeId FormulaChecker::check_condition(const Syntax& syntax, IndexSet scope) {
  const NodeId id = check(syntax, scope);
  if (sorts_[id] != Sort::condition) {
    fail_at(syntax, "expected a condition: a comparison, or a tensor declared bool");
  }
  return id;
}

NodeId FormulaChecker::add(Node node) {
  std::vector<std::string> operands;
  for (const NodeId operand : node.operands) {
    node.free |= op_.nodes[operand].free & ~node.over;
    operands.push_back(std::to_string(operand));
  }
  const auto [entry, fresh] = known_nodes_.emplace(spell_node(node, operands), op_.nodes.size());
  if (fresh) {
    sorts_.push_back(sort_of(node));
    op_.nodes.push_back(std::move(node));
  }
  if (op_.nodes.size() > kMaxNodes) {
    snippet_->fail_at(
        0, fmt::format("the operator is too large; the limit is {} operations", kMaxNodes));
  }
  return entry->second;
}

FormulaChecker::Sort FormulaChecker::sort_of(const Node& node) const {
  const auto of_type = [](std::optional<DType> type) {
    if (!type) return Sort::number;
    return type == DType::boolean ? Sort::condition : is_integer(*type) ? Sort::whole : Sort::real;
  };
  const auto whole_if = [](bool whole) { return whole ? Sort::whole : Sort::real; };
  switch (node.operation) {
    case Operation::number: return whole_if(node.integer);
    case Operation::scalar: return whole_if(op_.signature.scalars[node.item].integer);
    case Operation::load: return of_type(op_.signature.tensors[node.item].dtype);
    case Operation::cast: return of_type(node.dtype);
    case Operation::argument: return node.typed ? of_type(node.dtype) : Sort::number;
    case Operation::select: return std::min(sorts_[node.operands[1]], sorts_[node.operands[2]]);
    case Operation::divide: return Sort::real;
    case Operation::reduce:
      if (node.reducer == Reducer::custom)
        return sorts_[op_.combinations[node.item].left[node.part]];
      if (finds_position(node.reducer)) return Sort::whole;
      if (node.reducer == Reducer::mean) return Sort::real;
      break;
    default: break;
  }
  if (is_comparison(node.operation) || is_logical(node.operation)) return Sort::condition;
  if (is_real_function(node.operation)) return Sort::real;
  Sort sort = Sort::whole;
  // A problem in which a bitwise operator gets a fraction is refused.
  if (is_bitwise(node.operation)) return sort;
  for (const NodeId operand : node.operands) sort = std::min(sort, sorts_[operand]);
  return sort;
}

void FormulaChecker::claim(const std::string& name, std::size_t offset) const {
  const Signature& signature = op_.signature;
  if (name.find('.') != std::string::npos) snippet_->fail_at(offset, "a name must be a plain word");
  if (name == "inf" || name == "nan" || definitions_.contains(name) ||
      position_of(signature.tensors, name) >= 0 || position_of(signature.scalars, name) >= 0 ||
      std::ranges::count(signature.indices, name) > 0) {
    snippet_->fail_at(offset, fmt::format("the name '{}' is already taken", name));
  }
}

bool FormulaChecker::is_index(const Syntax& syntax) const {
  return syntax.kind == Kind::name && std::ranges::count(op_.signature.indices, syntax.text) > 0;
}

int FormulaChecker::find_index(const Syntax& syntax, std::string_view advice) const {
  const std::vector<std::string>& indices = op_.signature.indices;
  if (syntax.kind != Kind::name) fail_at(syntax, "expected the name of an index");
  const auto found = std::ranges::find(indices, syntax.text);
  if (found == indices.end()) {
    std::string known = indices.empty() ? "none" : indices.back();
    if (indices.size() > 1) {
      known = fmt::format("{} and {}", fmt::join(indices.begin(), indices.end() - 1, ", "), known);
    }
    fail_at(syntax, fmt::format("unknown index '{}'; this operator has {}{}{}", syntax.text, known,
                                advice, did_you_mean(syntax.text, indices)));
  }
  return static_cast<int>(found - indices.begin());
}

std::vector<int> FormulaChecker::distinct_indices(std::span<const Syntax> names) const {
  std::vector<int> indices;
  for (const Syntax& name : flatten(names)) {
    const int index = find_index(name);
    if (std::ranges::count(indices, index) > 0) {
      fail_at(name, fmt::format("index '{}' is repeated", name.text));
    }
    indices.push_back(index);
  }
  return indices;
}

void FormulaChecker::require_in_scope(const Syntax& syntax, IndexSet scope) const {
  if (contains(scope, find_index(syntax))) return;
  fail_at(syntax, fmt::format("index '{0}' is not on the left of '='; add it there, or reduce over "
                              "it, as in sum({0}: ...)",
                              syntax.text));
}

DType FormulaChecker::find_type(const Syntax& syntax) const {
  const auto type = syntax.kind == Kind::name ? find_dtype(syntax.text) : std::nullopt;
  if (!type) {
    fail_at(syntax, fmt::format("unknown type '{}'; there are {}{}", syntax.text, kDTypeList,
                                suggest_dtype(syntax.text)));
  }
  return *type;
}

std::string FormulaChecker::spell(const std::string& name, const std::vector<int>& indices) const {
  std::vector<std::string_view> names;
  names.reserve(indices.size());
  for (const int index : indices) names.emplace_back(op_.signature.indices[index]);
  return fmt::format("{}[{}]", name, fmt::join(names, ", "));
}

void FormulaChecker::fail_at(const Syntax& syntax, const std::string& message) const {
  snippet_->fail_at(syntax.offset, message);
}

}  // namespace warpfold

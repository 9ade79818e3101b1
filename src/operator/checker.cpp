#include "operator/checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "problem/text.hpp"

namespace warpfold {
namespace {

using Kind = Syntax::Kind;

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
    {"min", Operation::min, 2},
    {"max", Operation::max, 2},
    {"select", Operation::select, 3},
    {"cast", Operation::cast, 2},
    {"size", Operation::size, 1},
});

// In the order of Reducer.
constexpr auto kReducers =
    std::to_array<std::string_view>({"sum", "prod", "min", "max", "mean", "argmin", "argmax"});

template <typename Declarations>
int position_of(const Declarations& declarations, const std::string& name) {
  const auto found =
      std::ranges::find_if(declarations, [&](const auto& d) { return d.name == name; });
  return found == declarations.end() ? -1 : static_cast<int>(found - declarations.begin());
}

// `earlier` has the answer for each of the node's operands.
bool is_condition(const Signature& signature, const Node& node, const std::vector<bool>& earlier) {
  switch (node.operation) {
    case Operation::load: return signature.tensors[node.item].dtype == DType::boolean;
    case Operation::cast: return node.dtype == DType::boolean;
    case Operation::select: return earlier[node.operands[1]] && earlier[node.operands[2]];
    case Operation::logical_not: return true;
    default: return node.operation >= Operation::less && node.operation <= Operation::logical_or;
  }
}

}  // namespace

std::string spell_node(const Node& node, const std::vector<std::string>& operands) {
  return fmt::format("{}({}) {} {} {} {} {} {}", static_cast<int>(node.operation),
                     fmt::join(operands, ","), node.item, std::bit_cast<std::uint64_t>(node.number),
                     node.integer, name(node.dtype), static_cast<int>(node.reducer), node.over);
}

void FormulaChecker::declare_tensor(const Snippet& snippet, bool output) {
  snippet_ = &snippet;
  const Statement statement = parse_statement(snippet);
  const Syntax& target = statement.target;
  if (target.kind != Kind::subscript && target.kind != Kind::name) {
    fail_at(target, "declare a tensor as name[indices], such as x[m, n]");
  }
  claim(target.text, target.offset);
  Signature& signature = op_.signature;
  if (signature.tensors.size() == kMaxTensors) {
    fail_at(target, fmt::format("too many tensors; the limit is {}", kMaxTensors));
  }
  signature.tensors.push_back({.name = target.text, .output = output});
  for (const Syntax& index : target.children) {
    if (output || index.kind != Kind::name ||
        std::ranges::count(signature.indices, index.text) > 0) {
      continue;
    }
    claim(index.text, index.offset);
    if (signature.indices.size() == kMaxIndices) {
      fail_at(index, fmt::format("too many indices; the limit is {}", kMaxIndices));
    }
    signature.indices.push_back(index.text);
  }
  TensorDeclaration& tensor = signature.tensors.back();
  tensor.indices = distinct_indices(target.children);
  if (statement.type) tensor.dtype = find_type(*statement.type);
  if (statement.value) {
    if (output || signature.tensors.size() == 1) {
      fail_at(*statement.value, output
                                    ? "an output has no default; define it in 'compute'"
                                    : "the first input gives the shape, so it cannot be optional");
    }
    const Node& value = op_.nodes[check(*statement.value, 0)];
    if (value.operation != Operation::number) {
      fail_at(*statement.value, "a default must be a number");
    }
    tensor.fallback = value.number;
  }
  tensor_snippets_.push_back(snippet);
}

void FormulaChecker::declare_scalar(const Snippet& name, double value, bool integer) {
  snippet_ = &name;
  const Syntax syntax = parse_expression(name);
  if (syntax.kind != Kind::name) name.fail_at(0, "a scalar's name must be a plain word");
  claim(syntax.text, 0);
  op_.signature.scalars.push_back({syntax.text, value, integer});
}

void FormulaChecker::declare_axis(const Snippet& name) {
  snippet_ = &name;
  const Syntax syntax = parse_expression(name);
  const int index = find_index(syntax);
  const TensorDeclaration& first = op_.signature.tensors.front();
  if (!contains(first.index_set(), index) || first.indices.size() > 2) {
    fail_at(syntax, fmt::format("with 'axis', the first input must have index '{}' and at most one "
                                "other, but it is {}",
                                syntax.text, spell(first.name, first.indices)));
  }
  op_.signature.axis = index;
}

void FormulaChecker::define(const Snippet& snippet) {
  snippet_ = &snippet;
  const Statement statement = parse_statement(snippet);
  const Syntax& target = statement.target;
  if (!statement.value || statement.type ||
      (target.kind != Kind::subscript && target.kind != Kind::name)) {
    fail_at(target, "write a formula as name[indices] = expression");
  }
  const std::vector<int> indices = distinct_indices(target.children);
  IndexSet scope = 0;
  for (const int index : indices) scope |= only(index);

  const int t = position_of(op_.signature.tensors, target.text);
  const bool is_output =
      t >= 0 && op_.signature.tensors[t].output && !definitions_.contains(target.text);
  if (!is_output) claim(target.text, target.offset);
  const NodeId value = check(*statement.value, scope);
  definitions_[target.text] = {indices, value};
  if (!is_output) return;

  TensorDeclaration& tensor = op_.signature.tensors[t];
  if (indices != tensor.indices) {
    fail_at(target, "this output is declared as " + spell(tensor.name, tensor.indices));
  }
  const Node& node = op_.nodes[value];
  if (!tensor.dtype && node.operation == Operation::reduce && finds_position(node.reducer)) {
    tensor.dtype = DType::i64;
  }
  if (!tensor.dtype && conditions_[value]) tensor.dtype = DType::boolean;
  op_.outputs.push_back({t, value});
}

void FormulaChecker::finish() {
  Signature& signature = op_.signature;
  for (std::size_t t = 0; t < signature.tensors.size(); ++t) {
    const TensorDeclaration& tensor = signature.tensors[t];
    if (tensor.output && !definitions_.contains(tensor.name)) {
      tensor_snippets_[t].fail_at(
          0, fmt::format("no formula in 'compute' defines the output '{}'", tensor.name));
    }
  }
  std::ranges::sort(op_.outputs, {}, &Output::tensor);
  drop_unused_nodes();
  for (const Node& node : op_.nodes) {
    signature.reduced |= node.over;
    if (finds_position(node.reducer)) signature.searched |= node.over;
    if (node.operation == Operation::index || node.operation == Operation::size) {
      signature.counted |= only(node.item);
    }
  }
}

NodeId FormulaChecker::check(const Syntax& syntax, IndexSet scope) {
  switch (syntax.kind) {
    case Kind::number: {
      const double value = parse_number(syntax.text, "number");
      const bool whole = syntax.text.find_first_not_of("0123456789") == std::string::npos;
      return add({.number = value, .integer = whole && value <= 0x1p53});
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
    case Kind::reduction: return check_reduction(syntax, scope);
    case Kind::string: break;
  }
  fail_at(syntax, "a formula cannot hold quoted text");
}

NodeId FormulaChecker::check_name(const Syntax& syntax, IndexSet scope) {
  const Signature& signature = op_.signature;
  const std::string& name = syntax.text;
  if (syntax.kind == Kind::name) {
    if (name == "inf") return add({.number = std::numeric_limits<double>::infinity()});
    if (name == "nan") return add({.number = std::numeric_limits<double>::quiet_NaN()});
    if (const int s = position_of(signature.scalars, name); s >= 0) {
      return add({.operation = Operation::scalar, .item = s});
    }
    if (std::ranges::count(signature.indices, name) > 0) {
      require_in_scope(syntax, scope);
      const int index = find_index(syntax);
      return add({.operation = Operation::index, .item = index, .free = only(index)});
    }
  }
  const auto definition = definitions_.find(name);
  const bool defined = definition != definitions_.end();
  const int t = position_of(signature.tensors, name);
  if (!defined && t < 0) {
    fail_at(
        syntax,
        fmt::format("unknown name '{}'; it is not an input, a scalar or an earlier formula", name));
  }
  if (!defined && signature.tensors[t].output) {
    fail_at(syntax, fmt::format("the output '{}' is used before it is defined", name));
  }
  const std::vector<int>& declared =
      defined ? definition->second.indices : signature.tensors[t].indices;
  if (distinct_indices(syntax.children) != declared) {
    fail_at(syntax, fmt::format("'{}' must be written as it was declared: {}", name,
                                spell(name, declared)));
  }
  for (const Syntax& index : syntax.children) require_in_scope(index, scope);
  if (defined) return definition->second.value;
  return add({.operation = Operation::load, .item = t, .free = signature.tensors[t].index_set()});
}

NodeId FormulaChecker::check_binary(const Syntax& syntax, IndexSet scope) {
  static const std::map<std::string, Operation> operations = {
      {"+", Operation::add},         {"-", Operation::subtract},     {"*", Operation::multiply},
      {"/", Operation::divide},      {"<", Operation::less},         {">", Operation::less},
      {"<=", Operation::less_equal}, {">=", Operation::less_equal},  {"==", Operation::equal},
      {"!=", Operation::not_equal},  {"&&", Operation::logical_and}, {"||", Operation::logical_or}};
  const auto found = operations.find(syntax.text);
  if (found == operations.end()) {
    fail_at(syntax, fmt::format("'{}' works only in constraints", syntax.text));
  }
  Node node{found->second};
  for (const Syntax& child : syntax.children) {
    const bool logical = node.operation >= Operation::logical_and;
    node.operands.push_back(logical ? check_condition(child, scope) : check(child, scope));
  }
  if (syntax.text.starts_with('>')) std::ranges::reverse(node.operands);
  return add(std::move(node));
}

NodeId FormulaChecker::check_call(const Syntax& syntax, IndexSet scope) {
  const std::vector<Syntax>& arguments = syntax.children;
  const auto* function = std::ranges::find(kFunctions, syntax.text, &Function::name);
  if (function == kFunctions.end() || arguments.size() != function->arity) {
    if (std::ranges::count(kReducers, syntax.text) > 0) {
      fail_at(syntax,
              fmt::format("name the index to reduce over, as in {}(n: x[m, n])", syntax.text));
    }
    if (function != kFunctions.end()) {
      fail_at(syntax, fmt::format("{} takes {} argument{}, not {}", syntax.text, function->arity,
                                  function->arity == 1 ? "" : "s", arguments.size()));
    }
    std::vector<std::string_view> names(kFunctions.size());
    std::ranges::transform(kFunctions, names.begin(), &Function::name);
    fail_at(syntax, fmt::format("unknown function '{}'; there are {}", syntax.text,
                                fmt::join(names, ", ")));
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
  return add(std::move(node));
}

NodeId FormulaChecker::check_reduction(const Syntax& syntax, IndexSet scope) {
  const auto* reducer = std::ranges::find(kReducers, syntax.text);
  if (reducer == kReducers.end()) {
    fail_at(syntax, fmt::format("unknown reducer '{}'; there are {}", syntax.text,
                                fmt::join(kReducers, ", ")));
  }
  Node node{.operation = Operation::reduce,
            .reducer = static_cast<Reducer>(reducer - kReducers.begin())};
  for (const int index :
       distinct_indices(std::span(syntax.children).first(syntax.children.size() - 1))) {
    node.over |= only(index);
  }
  node.operands = {check(syntax.children.back(), scope | node.over)};
  return add(std::move(node));
}

NodeId FormulaChecker::check_condition(const Syntax& syntax, IndexSet scope) {
  const NodeId id = check(syntax, scope);
  if (!conditions_[id]) {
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
    conditions_.push_back(is_condition(op_.signature, node, conditions_));
    op_.nodes.push_back(std::move(node));
  }
  if (op_.nodes.size() > kMaxNodes) {
    snippet_->fail_at(
        0, fmt::format("the operator is too large; the limit is {} operations", kMaxNodes));
  }
  return entry->second;
}

void FormulaChecker::drop_unused_nodes() {
  std::vector<bool> used(op_.nodes.size());
  for (const Output& output : op_.outputs) used[output.value] = true;
  for (std::size_t id = used.size(); id-- > 0;) {
    for (const NodeId operand : op_.nodes[id].operands) used[operand] = used[operand] || used[id];
  }
  std::vector<Node> kept;
  std::vector<NodeId> renamed(used.size());
  for (std::size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) continue;
    renamed[id] = static_cast<NodeId>(kept.size());
    kept.push_back(op_.nodes[id]);
    for (NodeId& operand : kept.back().operands) operand = renamed[operand];
  }
  op_.nodes = std::move(kept);
  for (Output& output : op_.outputs) output.value = renamed[output.value];
}

void FormulaChecker::claim(const std::string& name, std::size_t offset) {
  const Signature& signature = op_.signature;
  if (name == "inf" || name == "nan" || definitions_.contains(name) ||
      position_of(signature.tensors, name) >= 0 || position_of(signature.scalars, name) >= 0 ||
      std::ranges::count(signature.indices, name) > 0) {
    snippet_->fail_at(offset, fmt::format("the name '{}' is already taken", name));
  }
}

int FormulaChecker::find_index(const Syntax& syntax) const {
  const std::vector<std::string>& indices = op_.signature.indices;
  if (syntax.kind != Kind::name) fail_at(syntax, "expected the name of an index");
  const auto found = std::ranges::find(indices, syntax.text);
  if (found == indices.end()) {
    std::string known = indices.empty() ? "none" : indices.back();
    if (indices.size() > 1) {
      known = fmt::format("{} and {}", fmt::join(indices.begin(), indices.end() - 1, ", "), known);
    }
    fail_at(syntax, fmt::format("unknown index '{}'; this operator has {}", syntax.text, known));
  }
  return static_cast<int>(found - indices.begin());
}

std::vector<int> FormulaChecker::distinct_indices(std::span<const Syntax> names) const {
  std::vector<int> indices;
  for (const Syntax& name : names) {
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
    fail_at(syntax,
            fmt::format("unknown type '{}'; there are f16, bf16, f32, f64, i32, i64 and bool",
                        syntax.text));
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

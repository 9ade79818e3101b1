#include <fmt/format.h>

#include <algorithm>

#include "operator/checker.hpp"
#include "operator/nodes.hpp"
#include "operator/typing.hpp"

namespace warpfold {
namespace {

using Kind = Syntax::Kind;
using Role = TensorDeclaration::Role;

bool names_tensor(const Syntax& syntax) {
  return syntax.kind == Kind::subscript || syntax.kind == Kind::name;
}

bool is_plus_one(const Syntax& syntax) {
  return syntax.kind == Kind::binary && syntax.text == "+" &&
         syntax.children[0].kind == Kind::name && syntax.children[1].kind == Kind::number &&
         syntax.children[1].text == "1";
}

// Whether the name is part of a computed position, as n is in x[m, 2 * n].
bool is_in_position(const Syntax& syntax, const std::string& name, bool inside = false) {
  if (syntax.kind == Kind::name) return inside && syntax.text == name;
  const bool has_positions = syntax.kind == Kind::subscript;
  return std::ranges::any_of(
      has_positions ? flatten(syntax.children) : syntax.children, [&](const Syntax& child) {
        return is_in_position(child, name, inside || (has_positions && child.kind != Kind::name));
      });
}

}  // namespace

void FormulaChecker::declare_inputs(std::span<const Snippet> snippets) {
  for (const Snippet& snippet : snippets) declare_tensor(snippet, false);
  // A role may name an index that only a later input declares.
  for (std::size_t t = 0; t < snippets.size(); ++t) {
    TensorDeclaration& tensor = op_.signature.tensors[t];
    const std::optional<Syntax> role = parse_statement(snippets[t]).type;
    if (!role || tensor.role == Role::data) continue;
    snippet_ = &snippets[t];
    tensor.target = find_index(role->children[0]);
    if (tensor.role == Role::offsets && tensor.target == tensor.indices.front()) {
      fail_at(role->children[0], "offsets cut another index than their own");
    }
  }
}

// A new index that no position uses is far more often a typo than a broadcast, so it is refused.
void FormulaChecker::declare_output(const Snippet& snippet, std::span<const Snippet> formulas,
                                    bool adds_indices) {
  snippet_ = &snippet;
  const Syntax target = parse_statement(snippet).target;
  for (const Syntax& index : flatten(target.children)) {
    if (target.kind != Kind::subscript || index.kind != Kind::name || is_index(index)) continue;
    const auto uses_it = [&](const Snippet& formula) {
      const std::optional<Syntax> value = parse_statement(formula).value;
      return value && is_in_position(*value, index.text);
    };
    if (adds_indices || std::ranges::any_of(formulas, uses_it)) declare_index(index);
    find_index(index, ", and an output may add one only if a formula computes a position from it");
  }
  declare_tensor(snippet, true);
}

void FormulaChecker::declare_index(const Syntax& name) {
  claim(name.text, name.offset);
  if (op_.signature.indices.size() == kMaxIndices) {
    fail_at(name, fmt::format("too many indices; the limit is {}", kMaxIndices));
  }
  op_.signature.indices.push_back(name.text);
}

void FormulaChecker::declare_tensor(const Snippet& snippet, bool output) {
  snippet_ = &snippet;
  Statement statement = parse_statement(snippet);
  Syntax& target = statement.target;
  if (!names_tensor(target)) fail_at(target, "declare a tensor as name[indices], such as x[m, n]");
  if (!statement.further.empty()) fail_at(statement.further[0], "give each tensor its own quotes");
  claim(target.text, target.offset);
  Signature& signature = op_.signature;
  if (signature.tensors.size() == kMaxTensors) {
    fail_at(target, fmt::format("too many tensors; the limit is {}", kMaxTensors));
  }
  TensorDeclaration& tensor = signature.tensors.emplace_back();
  tensor.name = target.text;
  tensor.output = output;
  if (statement.type && statement.type->kind == Kind::call) declare_role(*statement.type);
  const bool bounds = target.children.size() == 1 && is_plus_one(target.children[0]);
  if (bounds != (tensor.role == Role::offsets)) {
    fail_at(target, "declare offsets as offsets[i + 1]: offsets(e)");
  }
  if (bounds) target.children[0] = Syntax(target.children[0].children[0]);
  declare_indices(target);
  if (statement.type && tensor.role == Role::data) tensor.dtype = find_type(*statement.type);
  if (statement.value) {
    const Syntax& written = *statement.value;
    if (output) fail_at(written, "an output has no default; define it in 'compute'");
    if (signature.tensors.size() == 1) {
      fail_at(written, "the first input gives the shape, so it cannot be optional");
    }
    if (tensor.role != Role::data) fail_at(written, "an index or offsets input cannot be optional");
    const Node& value = op_.nodes[check(written, 0)];
    if (value.operation != Operation::number) fail_at(written, "a default must be a number");
    tensor.fallback = value.number;
  }
  tensor_snippets_.push_back(snippet);
}

void FormulaChecker::declare_role(const Syntax& type) {
  TensorDeclaration& tensor = op_.signature.tensors.back();
  if ((type.text != "index" && type.text != "offsets") || type.children.size() != 1) {
    fail_at(type, "expected an element type, index(j) or offsets(e)");
  }
  if (tensor.output) fail_at(type, "an output has an element type, such as i64, and no role");
  if (type.text == "offsets" && find_segments(op_.signature)) {
    fail_at(type, "an operator has only one input of offsets");
  }
  tensor.role = type.text == "index" ? Role::index : Role::offsets;
  tensor.dtype = DType::i64;
}

void FormulaChecker::declare_indices(const Syntax& target) {
  Signature& signature = op_.signature;
  TensorDeclaration& tensor = signature.tensors.back();
  for (const Syntax& index : flatten(target.children)) {
    if (index.kind == Kind::name && !is_index(index)) declare_index(index);
  }
  tensor.indices = distinct_indices(target.children);
  for (const Syntax& subscript : target.children) {
    if (subscript.kind == Kind::segment) {
      fail_at(subscript, "declare the plain index here, and name its segment in the formula");
    }
    for (std::size_t k = 1; subscript.kind == Kind::split && k < subscript.children.size(); ++k) {
      tensor.joined |= only(find_index(subscript.children[k]));
    }
    if (subscript.kind != Kind::rest) continue;
    const int index = find_index(subscript.children[0]);
    if (signature.tensors.size() == 1 && !signature.rest) signature.rest = index;
    if (signature.rest != index) {
      fail_at(subscript, "only one index can take further axes, and the first input must say so");
    }
  }
}

void FormulaChecker::declare_scalar(const Snippet& name, double value, bool integer) {
  snippet_ = &name;
  const Syntax syntax = parse_expression(name);
  if (syntax.kind != Kind::name) name.fail_at(0, "a scalar's name must be a plain word");
  if (op_.signature.scalars.size() == kMaxScalars) {
    name.fail_at(0, fmt::format("there are too many scalars; the limit is {}", kMaxScalars));
  }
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
  if (first.joined != 0 || op_.signature.rest || first.role == Role::offsets) {
    fail_at(syntax, "with 'axis', each subscript of the first input must be a plain index");
  }
  op_.signature.axis = index;
}

void FormulaChecker::declare_dynamic(const Snippet& name) {
  snippet_ = &name;
  op_.signature.dynamic |= only(find_index(parse_expression(name)));
}

void FormulaChecker::declare_size(const Snippet& name, std::int64_t size) {
  snippet_ = &name;
  Signature& signature = op_.signature;
  const int index = find_index(parse_expression(name));
  const bool spans_axes =
      index == signature.rest ||
      (signature.axis && contains(signature.tensors.front().index_set(), index));
  if (spans_axes || contains(signature.dynamic, index))
    name.fail_at(0, "only an index of one axis, which is not dynamic, can have a fixed size");
  signature.sizes.resize(signature.indices.size());
  signature.sizes[index] = size;
}

void FormulaChecker::define(const Snippet& snippet) {
  snippet_ = &snippet;
  Statement statement = parse_statement(snippet);
  std::vector<Syntax>& targets = statement.further;
  targets.insert(targets.begin(), statement.target);
  if (!statement.value || statement.type || !std::ranges::all_of(targets, names_tensor)) {
    fail_at(targets[0], "write a formula as name[indices] = expression");
  }
  const Loops loops = check_loops(targets[0].children);
  for (const Syntax& target : targets) {
    if (check_loops(target.children) != loops) {
      fail_at(target, "the values of one reduction must have the same indices");
    }
  }
  const Syntax& value = *statement.value;
  if (targets.size() > 1 && value.kind != Kind::reduction) {
    fail_at(value, "only a reducer from [reducers] gives several values");
  }
  const std::vector<NodeId> values = targets.size() > 1
                                         ? check_reduction(value, loops.scope, targets.size())
                                         : std::vector{check(value, loops.scope)};
  for (std::size_t k = 0; k < targets.size(); ++k) define_target(targets[k], loops, values[k]);
}

void FormulaChecker::define_target(const Syntax& target, const Loops& loops, NodeId value) {
  const int t = position_of(op_.signature.tensors, target.text);
  const bool is_output =
      t >= 0 && op_.signature.tensors[t].output && !definitions_.contains(target.text);
  if (!is_output) claim(target.text, target.offset);
  definitions_[target.text] = {loops.indices, value};
  if (!is_output) return;

  TensorDeclaration& tensor = op_.signature.tensors[t];
  if (loops.indices != tensor.indices) {
    fail_at(target, "this output is declared as " + spell(tensor.name, tensor.indices));
  }
  require_untied(target, tensor.index_set());
  const Node& node = op_.nodes[value];
  if (!tensor.dtype && sorts_[value] == Sort::condition) tensor.dtype = DType::boolean;
  if (!tensor.dtype && sorts_[value] == Sort::whole &&
      (finds_position(node.reducer) || node.reducer == Reducer::custom)) {
    tensor.dtype = DType::i64;
  }
  op_.outputs.push_back({t, value, loops.segment});
}

void FormulaChecker::finish() {
  const Signature& signature = op_.signature;
  for (std::size_t t = 0; t < signature.tensors.size(); ++t) {
    const TensorDeclaration& tensor = signature.tensors[t];
    if (tensor.output && !definitions_.contains(tensor.name)) {
      tensor_snippets_[t].fail_at(
          0, fmt::format("no formula in 'compute' defines the output '{}'", tensor.name));
    }
  }
  std::ranges::sort(op_.outputs, {}, &Output::tensor);
  drop_unused_nodes(op_);
  describe_loops();
  for (const Output& output : op_.outputs) {
    TensorDeclaration& tensor = op_.signature.tensors[output.tensor];
    if (!tensor.dtype) tensor.for_integers = type_for_integers(op_, output);
  }
}

// Records in the signature what `bind` must know of the formulas.
void FormulaChecker::describe_loops() {
  Signature& signature = op_.signature;
  const auto nest = [&](IndexSet indices) {
    indices = loop_indices(signature, indices);
    if (std::ranges::count(signature.nests, indices) == 0) signature.nests.push_back(indices);
  };
  for (const Node& node : op_.nodes) {
    signature.reduced |= node.over;
    if (finds_position(node.reducer)) signature.searched |= node.over;
    if (node.operation == Operation::index || node.operation == Operation::size) {
      signature.counted |= only(node.item);
    }
    if (is_reduction_or_scan(node.operation)) nest(node.free | node.over);
    if (node.segment) nest(node.free);
    for (const int index : node.gathered) signature.gathered |= only(index);
    if (!node.gathered.empty()) {
      signature.tensors[node.item].gathers.push_back(loop_indices(signature, node.free));
    }
  }
  for (const Node& node : op_.nodes) {
    const bool whole = node.operation == Operation::load && node.gathered.empty();
    if (whole) signature.tensors[node.item].gathers.clear();
  }
  for (const Output& output : op_.outputs) {
    const IndexSet indices = signature.tensors[output.tensor].index_set();
    nest(indices);
    if (!output.segment) continue;
    const TensorDeclaration& offsets = signature.tensors[*output.segment];
    nest((indices & ~only(offsets.target)) | offsets.index_set());
  }
}

}  // namespace warpfold

#include "operator/operator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>

#include "base/embedded.hpp"
#include "base/files.hpp"
#include "base/numbers.hpp"
#include "base/suggest.hpp"
#include "base/toml.hpp"
#include "operator/checker.hpp"
#include "operator/nodes.hpp"
#include "operator/reader.hpp"

namespace warpfold {
namespace {

constexpr auto kKeys = std::to_array<std::string_view>(
    {"name", "description", "inputs", "outputs", "axis", "scalars", "compute", "space", "dynamic",
     "empty", "reducers", "example", "sizes"});
constexpr auto kReducerKeys = std::to_array<std::string_view>({"tuple", "identity", "combine"});

SpaceDeclaration::Knob read_knob(const OperatorReader& reader, const std::string& prefix,
                                 const toml::key& key, const toml::node& values) {
  SpaceDeclaration::Knob knob{reader.place(prefix + std::string(key.str()), key.source())};
  for (const toml::node* item : items(values)) {
    if (!item->is_integer() && !item->is_string()) {
      fail_at(item->source(), "a knob's value is a whole number, or a word in quotes");
    }
    knob.values.push_back(
        item->is_string()
            ? reader.text(*item)
            : reader.place(std::to_string(item->as_integer()->get()), item->source()));
  }
  return knob;
}

SpaceDeclaration read_space(const OperatorReader& reader) {
  SpaceDeclaration space;
  for (const auto& [key, value] : reader.table("space")) {
    if (key == "constraints") {
      space.constraints = texts(reader, &value, true);
    } else if (const toml::table* stage = value.as_table()) {
      for (const auto& [knob, values] : *stage) {
        space.knobs.push_back(read_knob(reader, std::string(key.str()) + ".", knob, values));
      }
    } else {
      space.knobs.push_back(read_knob(reader, "", key, value));
    }
  }
  return space;
}

ReducerDeclaration read_reducer(const OperatorReader& reader, const toml::key& name,
                                const toml::node& node) {
  const toml::table* table = node.as_table();
  if (table == nullptr) fail_at(node.source(), "a reducer is a table, such as [reducers.pair]");
  require_known_keys(*table, kReducerKeys, "a reducer");
  for (const std::string_view key : kReducerKeys) {
    if (!table->contains(key)) fail_at(name.source(), fmt::format("the key '{}' is missing", key));
  }
  ReducerDeclaration reducer{.name = reader.place(name.str(), name.source()),
                             .tuple = texts(reader, table->get("tuple")),
                             .combine = texts(reader, table->get("combine"))};
  const toml::node& identity = table->at("identity");
  for (const toml::node* item : items(identity)) {
    if (const auto* whole = item->as_integer()) {
      reducer.identity.push_back(reader.place(std::to_string(whole->get()), item->source()));
    } else if (const auto* real = item->as_floating_point()) {
      reducer.identity.push_back(reader.place(fmt::format("{:.17e}", real->get()), item->source()));
    } else {
      reducer.identity.push_back(reader.text(*item));
    }
  }
  if (reducer.identity.size() != reducer.tuple.size()) {
    fail_at(identity.source(), fmt::format("the identity must have as many values as the tuple, {}",
                                           reducer.tuple.size()));
  }
  return reducer;
}

std::optional<double> read_empty(const OperatorReader& reader, const Operator& op) {
  const toml::node* node = reader.optional("empty");
  if (node == nullptr) return std::nullopt;
  const std::optional<double> number = node->value<double>();
  if (!node->is_number() || !number) fail_at(node->source(), "'empty' must be a number");
  if (std::ranges::none_of(op.nodes, [](const Node& each) { return each.segment.has_value(); })) {
    fail_at(node->source(), "'empty' is the value of an empty segment, but none is reduced here");
  }
  return number;
}

}  // namespace

void read_operator(const OperatorReader& reader, const TensorTexts& tensors, Operator& op) {
  const Snippet name = reader.text(reader.required("name"));
  if (name.text.empty()) name.fail_at(0, "the name is empty");
  op.signature.name = name.text;
  if (const toml::node* text = reader.optional("description")) {
    op.description = reader.text(*text).text;
  }
  if (const toml::node* text = reader.optional("example")) op.example = reader.text(*text).text;

  FormulaChecker checker(op);
  checker.declare_inputs(tensors.inputs);
  for (const Snippet& output : tensors.outputs) {
    checker.declare_output(output, tensors.formulas, tensors.outputs_add_indices);
  }

  // toml++ sorts keys by name; the file's order keeps the meaning the same when one is renamed.
  std::vector<std::pair<const toml::key*, const toml::node*>> scalars;
  for (const auto& [key, value] : reader.table("scalars")) scalars.emplace_back(&key, &value);
  std::ranges::sort(scalars, {}, [](const auto& scalar) {
    const toml::source_position& at = scalar.first->source().begin;
    return std::pair(at.line, at.column);
  });
  for (const auto& [key, value] : scalars) {
    const std::optional<double> number = value->value<double>();
    if (!value->is_number() || !number) {
      fail_at(value->source(), "a scalar's default must be a number, up to 2^53 if whole");
    }
    checker.declare_scalar(reader.place(key->str(), key->source()), *number, value->is_integer());
  }
  if (const toml::node* axis = reader.optional("axis")) checker.declare_axis(reader.text(*axis));
  for (const Snippet& index : texts(reader, reader.optional("dynamic"), true)) {
    checker.declare_dynamic(index);
  }
  for (const auto& [key, value] : reader.table("sizes")) {
    const std::int64_t size = value.value_exact<std::int64_t>().value_or(0);
    if (size < 1 || size > kMaxElements)
      fail_at(value.source(), "a size is a whole number from 1 to 2^40");
    checker.declare_size(reader.place(key.str(), key.source()), size);
  }
  for (const auto& [key, value] : reader.table("reducers")) {
    checker.declare_reducer(read_reducer(reader, key, value));
  }
  if (tensors.formulas.empty()) reader.required("compute");
  for (const Snippet& formula : tensors.formulas) checker.define(formula);
  checker.finish();
  op.empty = read_empty(reader, op);
}

Operator parse_operator(std::string_view source, const std::string& file) {
  Operator op{.file = file, .source = std::string(source)};
  const OperatorReader reader(op.source, op.file);
  require_known_keys(reader.root(), kKeys, "an operator");
  reader.required("name");
  read_operator(
      reader,
      {texts(reader, &reader.required("inputs")), texts(reader, &reader.required("outputs")),
       texts(reader, reader.optional("compute"))},
      op);
  op.space = read_space(reader);
  return op;
}

OperatorFile read_operator_file(const std::string& name_or_path) {
  for (const EmbeddedFile& file : embedded_operators()) {
    if (file.name == name_or_path) return {std::string(file.text), name_or_path + ".toml"};
  }
  if (name_or_path.find_first_of("/.") == std::string::npos &&
      !std::filesystem::exists(name_or_path)) {
    fail("unknown operator '{}'; give the path of an operator file, or one of {}{}", name_or_path,
         fmt::join(builtin_operators(), ", "), did_you_mean(name_or_path, builtin_operators()));
  }
  return {read_file(name_or_path, kMaxOperatorBytes), name_or_path};
}

Operator load_operator(const std::string& name_or_path) {
  const auto [source, name] = read_operator_file(name_or_path);
  return parse_operator(source, name);
}

std::vector<std::string> builtin_operators() {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : embedded_operators()) names.emplace_back(file.name);
  return names;
}

std::string Operator::meaning() const {
  std::vector<std::string> hashes;
  for (const Node& node : nodes) {
    std::vector<std::string> operands;
    operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) operands.push_back(hashes[operand]);
    if (node.reducer == Reducer::custom) {
      for (const NodeId inner : combinations[node.item].all()) operands.push_back(hashes[inner]);
    }
    hashes.push_back(fingerprint(spell_node(node, operands)));
  }
  std::string text;
  for (const TensorDeclaration& tensor : signature.tensors) {
    text += fmt::format(
        "[{}] {};", fmt::join(tensor.indices, ","),
        tensor.fallback ? std::to_string(std::bit_cast<std::uint64_t>(*tensor.fallback)) : "");
    if (tensor.role != TensorDeclaration::Role::data) {
      text += fmt::format("role {} {};", static_cast<int>(tensor.role), tensor.target);
    }
  }
  for (const ScalarDeclaration& scalar : signature.scalars) text += scalar.integer ? "i" : "f";
  for (const Output& output : outputs) {
    text += fmt::format(" {}={}", output.tensor, hashes[output.value]);
    if (output.segment) text += " by segment";
  }
  if (empty) text += fmt::format(" empty {}", std::bit_cast<std::uint64_t>(*empty));
  return fingerprint(text);
}

}  // namespace warpfold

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

namespace warpfold {
namespace {

constexpr auto kKeys = std::to_array<std::string_view>(
    {"name", "description", "inputs", "outputs", "axis", "scalars", "compute", "space", "dynamic",
     "empty", "reducers", "example", "sizes"});
constexpr auto kReducerKeys = std::to_array<std::string_view>({"tuple", "identity", "combine"});

void require_known_keys(const toml::table& table, std::span<const std::string_view> keys,
                        std::string_view owner) {
  for (const auto& [key, value] : table) {
    if (std::ranges::count(keys, key.str()) == 0) {
      fail_at(key.source(), fmt::format("unknown key '{}'; {} has {}{}", key.str(), owner,
                                        fmt::join(keys, ", "), did_you_mean(key.str(), keys)));
    }
  }
}

class Reader {
 public:
  explicit Reader(const Operator& op) : op_(op), root_(parse_toml(op.source, op.file)) {
    const std::string& source = op.source;
    for (std::size_t i = source.starts_with("\xef\xbb\xbf") ? 3 : 0; i <= source.size(); ++i) {
      if ((source[i] & 0xc0) != 0x80) characters_.push_back(i);
      if (source[i] == '\n') line_starts_.push_back(characters_.size());
    }
    require_known_keys(root_, kKeys, "an operator");
  }

  const toml::node* optional(std::string_view key) const { return root_.get(key); }

  const toml::node& required(std::string_view key) const {
    const toml::node* node = optional(key);
    if (node == nullptr) fail("{}:1:1: the key '{}' is missing", op_.file, key);
    return *node;
  }

  const toml::table& table(std::string_view key) const {
    static const toml::table empty;
    const toml::node* node = optional(key);
    if (node != nullptr && !node->is_table()) {
      fail_at(node->source(), fmt::format("'{}' must be a table", key));
    }
    return node == nullptr ? empty : *node->as_table();
  }

  Snippet text(const toml::node& node) const {
    if (!node.is_string()) fail_at(node.source(), "expected text in quotes");
    Snippet snippet = place(node.as_string()->get(), node.source());
    const std::size_t begin = offset_of(node.source().begin);
    std::string_view written =
        std::string_view(op_.source).substr(begin, offset_of(node.source().end) - begin);
    const bool multiline = written.starts_with(R"(""")") || written.starts_with("'''");
    const int quotes = multiline ? 3 : 1;
    written.remove_prefix(quotes);
    snippet.column += quotes;
    if (multiline && (written.starts_with('\n') || written.starts_with("\r\n"))) {
      // TOML drops a line break that follows the opening quotes.
      written.remove_prefix(written.find('\n') + 1);
      snippet.line += 1;
      snippet.column = 1;
    }
    if (!written.starts_with(snippet.text)) snippet.escaped = written;
    return snippet;
  }

  Snippet place(std::string_view text, const toml::source_region& region) const {
    return {std::string(text), op_.file, static_cast<int>(region.begin.line),
            static_cast<int>(region.begin.column)};
  }

 private:
  // Columns count characters, not bytes.
  std::size_t offset_of(const toml::source_position& position) const {
    return characters_[std::min(line_starts_[position.line - 1] + position.column - 1,
                                characters_.size() - 1)];
  }

  const Operator& op_;
  toml::table root_;
  std::vector<std::size_t> characters_;         // The offset of each, and of the end.
  std::vector<std::size_t> line_starts_ = {0};  // In characters.
};

// The elements of a list. A lone value is a list of one.
std::vector<const toml::node*> items(const toml::node& node, bool may_be_empty = false) {
  if (!node.is_array()) return {&node};
  std::vector<const toml::node*> found;
  for (const toml::node& item : *node.as_array()) found.push_back(&item);
  if (found.empty() && !may_be_empty) fail_at(node.source(), "this list is empty");
  return found;
}

std::vector<Snippet> texts(const Reader& reader, const toml::node* node,
                           bool may_be_empty = false) {
  std::vector<Snippet> found;
  if (node == nullptr) return found;
  for (const toml::node* item : items(*node, may_be_empty)) found.push_back(reader.text(*item));
  return found;
}

SpaceDeclaration::Knob read_knob(const Reader& reader, const std::string& prefix,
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

SpaceDeclaration read_space(const Reader& reader) {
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

ReducerDeclaration read_reducer(const Reader& reader, const toml::key& name,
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

std::optional<double> read_empty(const Reader& reader, const Operator& op) {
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

Operator parse_operator(std::string_view source, const std::string& file) {
  Operator op{.file = file, .source = std::string(source)};
  const Reader reader(op);
  const Snippet name = reader.text(reader.required("name"));
  if (name.text.empty()) name.fail_at(0, "the name is empty");
  op.signature.name = name.text;
  if (const toml::node* text = reader.optional("description")) {
    op.description = reader.text(*text).text;
  }
  if (const toml::node* text = reader.optional("example")) op.example = reader.text(*text).text;

  FormulaChecker checker(op);
  checker.declare_inputs(texts(reader, &reader.required("inputs")));
  for (const Snippet& output : texts(reader, &reader.required("outputs"))) {
    checker.declare_output(output, texts(reader, reader.optional("compute")));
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
  for (const Snippet& formula : texts(reader, &reader.required("compute"))) checker.define(formula);
  checker.finish();
  op.empty = read_empty(reader, op);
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

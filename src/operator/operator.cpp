#include "operator/operator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/embedded.hpp"
#include "base/files.hpp"
#include "base/numbers.hpp"
#include "base/toml.hpp"
#include "operator/checker.hpp"

namespace warpfold {
namespace {

constexpr auto kKeys = std::to_array<std::string_view>(
    {"name", "description", "inputs", "outputs", "axis", "scalars", "compute", "space"});

class Reader {
 public:
  explicit Reader(const Operator& op) : op_(op), root_(parse_toml(op.source, op.file)) {
    const std::string& source = op.source;
    for (std::size_t i = source.starts_with("\xef\xbb\xbf") ? 3 : 0; i <= source.size(); ++i) {
      if ((source[i] & 0xc0) != 0x80) characters_.push_back(i);
      if (source[i] == '\n') line_starts_.push_back(characters_.size());
    }
    for (const auto& [key, value] : root_) {
      if (std::ranges::count(kKeys, key.str()) == 0) {
        fail_at(key.source(), fmt::format("unknown key '{}'; an operator has {}", key.str(),
                                          fmt::join(kKeys, ", ")));
      }
    }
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

SpaceDeclaration read_space(const Reader& reader) {
  SpaceDeclaration space;
  for (const auto& [key, value] : reader.table("space")) {
    if (key == "constraints") {
      for (const toml::node* item : items(value, true)) {
        space.constraints.push_back(reader.text(*item));
      }
      continue;
    }
    SpaceDeclaration::Knob knob{reader.place(key.str(), key.source())};
    for (const toml::node* item : items(value)) {
      if (!item->is_integer() && !item->is_string()) {
        fail_at(item->source(), "a knob's value is a whole number, or a word in quotes");
      }
      knob.values.push_back(
          item->is_string()
              ? reader.text(*item)
              : reader.place(std::to_string(item->as_integer()->get()), item->source()));
    }
    space.knobs.push_back(std::move(knob));
  }
  return space;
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

  FormulaChecker checker(op);
  for (const toml::node* item : items(reader.required("inputs"))) {
    checker.declare_tensor(reader.text(*item), false);
  }
  for (const toml::node* item : items(reader.required("outputs"))) {
    checker.declare_tensor(reader.text(*item), true);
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
  for (const toml::node* item : items(reader.required("compute"))) {
    checker.define(reader.text(*item));
  }
  checker.finish();
  op.space = read_space(reader);
  return op;
}

Operator load_operator(const std::string& name_or_path) {
  for (const EmbeddedFile& file : embedded_operators()) {
    if (file.name == name_or_path) return parse_operator(file.text, name_or_path + ".toml");
  }
  if (name_or_path.find_first_of("/.") == std::string::npos &&
      !std::filesystem::exists(name_or_path)) {
    fail("unknown operator '{}'; give the path of an operator file, or one of {}", name_or_path,
         fmt::join(builtin_operators(), ", "));
  }
  return parse_operator(read_file(name_or_path, kMaxOperatorBytes), name_or_path);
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
    hashes.push_back(fingerprint(spell_node(node, operands)));
  }
  std::string text;
  for (const TensorDeclaration& tensor : signature.tensors) {
    text += fmt::format(
        "[{}] {};", fmt::join(tensor.indices, ","),
        tensor.fallback ? std::to_string(std::bit_cast<std::uint64_t>(*tensor.fallback)) : "");
  }
  for (const ScalarDeclaration& scalar : signature.scalars) text += scalar.integer ? "i" : "f";
  for (const Output& output : outputs) {
    text += fmt::format(" {}={}", output.tensor, hashes[output.value]);
  }
  return fingerprint(text);
}

}  // namespace warpfold

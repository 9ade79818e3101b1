#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/suggest.hpp"
#include "base/toml.hpp"
#include "operator/operator.hpp"

// Reads the values of an operator file or a kernel file, each with its place, for error messages.
namespace warpfold {

inline void require_known_keys(const toml::table& table, std::span<const std::string_view> keys,
                               std::string_view owner) {
  for (const auto& [key, value] : table) {
    if (std::ranges::count(keys, key.str()) == 0) {
      fail_at(key.source(), fmt::format("unknown key '{}'; {} has {}{}", key.str(), owner,
                                        fmt::join(keys, ", "), did_you_mean(key.str(), keys)));
    }
  }
}

// `source` and `file` must outlive it.
class OperatorReader {
 public:
  OperatorReader(const std::string& source, const std::string& file)
      : source_(source), file_(file), root_(parse_toml(source, file)) {
    for (std::size_t i = source.starts_with("\xef\xbb\xbf") ? 3 : 0; i <= source.size(); ++i) {
      if ((source[i] & 0xc0) != 0x80) characters_.push_back(i);
      if (source[i] == '\n') line_starts_.push_back(characters_.size());
    }
  }

  const toml::table& root() const { return root_; }

  const toml::node* optional(std::string_view key) const { return root_.get(key); }

  const toml::node& required(std::string_view key) const {
    const toml::node* node = optional(key);
    if (node == nullptr) fail("{}:1:1: the key '{}' is missing", file_, key);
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
        std::string_view(source_).substr(begin, offset_of(node.source().end) - begin);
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
    return {std::string(text), file_, static_cast<int>(region.begin.line),
            static_cast<int>(region.begin.column)};
  }

 private:
  // Columns count characters, not bytes.
  std::size_t offset_of(const toml::source_position& position) const {
    return characters_[std::min(line_starts_[position.line - 1] + position.column - 1,
                                characters_.size() - 1)];
  }

  const std::string& source_;
  const std::string& file_;
  toml::table root_;
  std::vector<std::size_t> characters_;         // The offset of each, and of the end.
  std::vector<std::size_t> line_starts_ = {0};  // In characters.
};

// The elements of a list. A lone value is a list of one.
inline std::vector<const toml::node*> items(const toml::node& node, bool may_be_empty = false) {
  if (!node.is_array()) return {&node};
  std::vector<const toml::node*> found;
  for (const toml::node& item : *node.as_array()) found.push_back(&item);
  if (found.empty() && !may_be_empty) fail_at(node.source(), "this list is empty");
  return found;
}

inline std::vector<Snippet> texts(const OperatorReader& reader, const toml::node* node,
                                  bool may_be_empty = false) {
  std::vector<Snippet> found;
  if (node == nullptr) return found;
  for (const toml::node* item : items(*node, may_be_empty)) found.push_back(reader.text(*item));
  return found;
}

struct TensorTexts {
  std::vector<Snippet> inputs;
  std::vector<Snippet> outputs;
  std::vector<Snippet> formulas;
  bool outputs_add_indices = false;  // Even those that no formula computes a position from.
};

// Fills in all of `op` but its file, source and space. The tensors and formulas are given apart,
// since a kernel file may have no formulas.
void read_operator(const OperatorReader& reader, const TensorTexts& tensors, Operator& op);

}  // namespace warpfold

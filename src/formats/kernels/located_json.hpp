#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <span>

#include "operator/operator.hpp"

// A JSON file whose values know their lines, for error messages.
namespace warpfold {

// Every call throws InputError with the place of the value at fault.
class LocatedJson {
 public:
  using Node = nlohmann::ordered_json;

  explicit LocatedJson(const OperatorFile& file);  // The file must outlive it.
  LocatedJson(const LocatedJson&) = delete;
  LocatedJson& operator=(const LocatedJson&) = delete;

  const Node& root() const { return root_; }
  const Node* find(const Node& object, const char* key) const;  // Null if it is absent or null.
  const Node& at(const Node& object, const char* key) const;
  std::span<const Node> list(const Node& object, const char* key) const;  // Empty if it is absent.

  Snippet text(const Node& node) const;  // Of a string or a number.
  double number(const Node& node) const;
  [[noreturn]] void refuse(const Node& node, const std::string& why) const;

 private:
  void locate(const Node& node, std::size_t offset, std::span<const std::size_t>& key_ends);
  Snippet place(std::string text, std::size_t offset) const;

  const OperatorFile& file_;
  Node root_;
  std::map<const Node*, std::size_t> offsets_;
  std::vector<std::size_t> line_starts_ = {0};
};

}  // namespace warpfold

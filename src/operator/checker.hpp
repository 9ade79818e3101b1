#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "operator/operator.hpp"

namespace warpfold {

// Turns declarations and formulas, given in the order of these functions, into the checked form.
class FormulaChecker {
 public:
  explicit FormulaChecker(Operator& op) : op_(op) {}

  void declare_tensor(const Snippet& snippet, bool output);
  void declare_scalar(const Snippet& name, double value, bool integer);
  void declare_axis(const Snippet& name);
  void define(const Snippet& snippet);
  void finish();

 private:
  struct Definition {
    std::vector<int> indices;
    NodeId value = 0;
  };

  NodeId check(const Syntax& syntax, IndexSet scope);
  NodeId check_name(const Syntax& syntax, IndexSet scope);
  NodeId check_binary(const Syntax& syntax, IndexSet scope);
  NodeId check_call(const Syntax& syntax, IndexSet scope);
  NodeId check_reduction(const Syntax& syntax, IndexSet scope);
  NodeId check_condition(const Syntax& syntax, IndexSet scope);

  NodeId add(Node node);
  void drop_unused_nodes();
  void claim(const std::string& name, std::size_t offset);
  int find_index(const Syntax& syntax) const;
  std::vector<int> distinct_indices(std::span<const Syntax> names) const;
  void require_in_scope(const Syntax& syntax, IndexSet scope) const;
  DType find_type(const Syntax& syntax) const;
  std::string spell(const std::string& name, const std::vector<int>& indices) const;
  [[noreturn]] void fail_at(const Syntax& syntax, const std::string& message) const;

  Operator& op_;
  const Snippet* snippet_ = nullptr;  // The one being read.
  std::vector<Snippet> tensor_snippets_;
  std::map<std::string, Definition> definitions_;
  std::map<std::string, NodeId> known_nodes_;
  std::vector<bool> conditions_;  // Which nodes are true or false in every problem.
};

// Text that is equal exactly for equal nodes, given a name for each operand.
std::string spell_node(const Node& node, const std::vector<std::string>& operands);

}  // namespace warpfold

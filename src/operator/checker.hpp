#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "operator/operator.hpp"

// The semantic analysis of an operator file. It resolves names, checks how indices are used, and
// builds the Operator's expression graph.
namespace warpfold {

// A [reducers.NAME] table.
struct ReducerDeclaration {
  Snippet name;
  std::vector<Snippet> tuple;     // "count", or "count: i64".
  std::vector<Snippet> identity;  // As many as the tuple has values.
  std::vector<Snippet> combine;   // "count = a.count + b.count"
};

// Call the public functions in the order they are declared. They are defined in declarations.cpp,
// checker.cpp (expressions) and reductions.cpp.
class FormulaChecker {
 public:
  explicit FormulaChecker(Operator& op) : op_(op) {}

  void declare_inputs(std::span<const Snippet> snippets);
  void declare_output(const Snippet& snippet, std::span<const Snippet> formulas, bool adds_indices);
  void declare_scalar(const Snippet& name, double value, bool integer);
  void declare_axis(const Snippet& name);
  void declare_dynamic(const Snippet& name);
  void declare_size(const Snippet& name, std::int64_t size);
  void declare_reducer(const ReducerDeclaration& reducer);
  void define(const Snippet& snippet);
  void finish();

 private:
  // The kind of a value, as far as it is known before the problem gives the types. A `number` is
  // real in some problems, and whole in others.
  enum class Sort { real, number, whole, condition };

  // The indices on the left of a formula, or before the colon of a reduction.
  struct Loops {
    std::vector<int> indices;
    std::optional<int> segment;
    IndexSet scope = 0;  // Those indices, and the index that numbers the segments.

    bool operator==(const Loops&) const = default;
  };

  struct Definition {
    std::vector<int> indices;
    NodeId value = 0;
  };

  void declare_tensor(const Snippet& snippet, bool output);
  void declare_indices(const Syntax& target);
  void declare_index(const Syntax& name);
  void declare_role(const Syntax& type);
  void define_target(const Syntax& target, const Loops& loops, NodeId value);
  void describe_loops();

  NodeId check(const Syntax& syntax, IndexSet scope);
  NodeId check_name(const Syntax& syntax, IndexSet scope);
  NodeId check_load(const Syntax& syntax, int tensor, IndexSet scope);
  NodeId check_position(const Syntax& syntax, int index, IndexSet scope);
  NodeId check_binary(const Syntax& syntax, IndexSet scope);
  NodeId check_bitwise(const Syntax& syntax, Node node);
  NodeId check_call(const Syntax& syntax, IndexSet scope);
  std::optional<NodeId> multiply_out(const Node& power);
  NodeId check_condition(const Syntax& syntax, IndexSet scope);
  void require_as_declared(const Syntax& syntax, const std::vector<int>& declared, bool gathers,
                           IndexSet scope) const;

  // A node for each of the `wanted` values that the reduction must give.
  std::vector<NodeId> check_reduction(const Syntax& syntax, IndexSet scope, std::size_t wanted);
  NodeId check_scan(const Syntax& syntax, Reducer reducer, IndexSet scope);
  Loops check_loops(std::span<const Syntax> heads) const;
  void require_untied(const Syntax& syntax, IndexSet free) const;
  int combine(const ReducerDeclaration& reducer);
  bool is_reducer(const std::string& name) const;
  std::optional<Reducer> find_scan(const std::string& name) const;

  NodeId add(Node node);
  Sort sort_of(const Node& node) const;
  void claim(const std::string& name, std::size_t offset) const;
  bool is_index(const Syntax& syntax) const;
  int find_index(const Syntax& syntax, std::string_view advice = {}) const;
  std::vector<int> distinct_indices(std::span<const Syntax> names) const;
  void require_in_scope(const Syntax& syntax, IndexSet scope) const;
  DType find_type(const Syntax& syntax) const;
  std::string spell(const std::string& name, const std::vector<int>& indices) const;
  [[noreturn]] void fail_at(const Syntax& syntax, const std::string& message) const;

  Operator& op_;
  const Snippet* snippet_ = nullptr;  // The one being read.
  std::vector<Snippet> tensor_snippets_;
  std::map<std::string, Definition> definitions_;
  std::map<std::string, ReducerDeclaration> reducers_;
  std::optional<std::map<std::string, NodeId>> locals_;  // Set while a reducer is being checked.
  std::map<std::string, NodeId> known_nodes_;
  std::vector<Sort> sorts_;
};

// Returns one subscript for each index: `(g c)` gives g and c, `s...` gives s, and `e in
// offsets[i]` gives e.
std::vector<Syntax> flatten(std::span<const Syntax> subscripts);

// The position of the declaration with that name, or -1.
template <typename Declarations>
int position_of(const Declarations& declarations, const std::string& name) {
  const auto found =
      std::ranges::find_if(declarations, [&](const auto& d) { return d.name == name; });
  return found == declarations.end() ? -1 : static_cast<int>(found - declarations.begin());
}

}  // namespace warpfold

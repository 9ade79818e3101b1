#pragma once

#include <optional>
#include <span>
#include <vector>

#include "operator/operator.hpp"
#include "operator/typing.hpp"

// Recognises reductions that feed one another along one index, and can still share one sweep.
//
// Attention is the example: a dot product over d, inside a softmax over t, inside a weighted sum
// for each e. One sweep is enough if each sum's term is a product of factors that either vary along
// t or use the results of other sums, but not both. The exception is exp(a - r) for the operand `a`
// of a maximum M, which is exp(a - M) * exp(M - r) for any r. Partial sums are then rescaled
// whenever the running maximum grows. The same holds for exp(c * (a - r)) with a constant c above
// 0.
namespace warpfold {

struct Factor {
  NodeId node = 0;
  bool divides = false;
  bool masked = false;  // It counts only where the form's mask holds.

  bool operator==(const Factor&) const = default;
};

// A sum along the swept index, split into factors.
struct NestedSum {
  std::optional<NodeId> node;   // Absent for the count of the positions where the mask holds.
  bool is_wide = false;         // It has a value for each position of the width.
  bool masked = false;          // Its term is 0 where the mask does not hold.
  std::optional<NodeId> shift;  // The r of its factor exp(a - r), if it has one.
  bool masked_shift = false;    // That factor counts only where the mask holds.
  std::vector<Factor> weights;  // These vary along the sweep, but not along the width.
  std::vector<Factor> values;   // These vary along both.
  std::vector<Factor> outside;  // These are constant along the sweep.
};

// Holds where the node equals `holds` or, without a node, where the maximum's operand is not -inf.
struct NestedMask {
  std::optional<NodeId> node;
  bool holds = true;

  bool operator==(const NestedMask&) const = default;
};

struct NestedForm {
  IndexSet kept = 0;   // The indices of the rows.
  IndexSet swept = 0;  // t
  IndexSet inner = 0;  // d
  IndexSet width = 0;  // e, which may be the same indices as d.
  DType type = DType::f32;
  std::vector<NodeId> dots;  // The sums over the inner indices.
  std::optional<NodeId> peak;
  std::optional<NestedMask> mask;
  std::optional<Factor> rate;   // The c of every exp(c * (a - r)).
  std::vector<NestedSum> sums;  // In the order of their nodes, after the count if there is one.

  bool owns(NodeId reduction) const;
  std::vector<NodeId> dot_terms(const Operator& op) const;
  std::vector<NodeId> value_factors() const;  // Of all the sums.
};

// The form of a stage that computes these outputs, if they have one. The first output must have the
// width. Reductions that the form does not own are left for earlier stages.
std::optional<NestedForm> find_nested_form(const Operator& op, const std::vector<NodeType>& types,
                                           std::span<const Output> outputs);

// Whether the problem's sizes and strides suit the nested family.
bool gains_from_nesting(const Operator& op, const Problem& problem, const NestedForm& form);

}  // namespace warpfold

#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "operator/reference/estimate.hpp"
#include "operator/typing.hpp"

// Evaluates the reference's formulas on a strip of consecutive points at a time. That spreads the
// cost of interpreting each node, and lets the loops be vectorised.
namespace warpfold::reference {

// The number of points in a strip.
inline constexpr int kStrip = 256;

inline constexpr double kExactInDouble = 0x1p53;

// Thrown where an i64 grows past what a double holds exactly. The evaluation then starts again.
struct NeedsLongDouble {};

template <typename Real>
struct Strip {
  Estimate<Real> operator[](int i) const { return {value[i], error[i]}; }
  void set(int i, Estimate<Real> x) {
    value[i] = x.value;
    error[i] = x.error;
  }
  void fill(int first, int count, Estimate<Real> x) {
    std::fill_n(value.begin() + first, count, x.value);
    std::fill_n(error.begin() + first, count, x.error);
  }

  alignas(64) std::array<Real, kStrip> value;
  alignas(64) std::array<Real, kStrip> error;
};

// Holds a strip for each node that `roots` depend on, and computes them. Loads, indices,
// reductions, scans and a reducer's arguments are leaves, which the caller fills in.
template <typename Real>
class StripFormulas {
 public:
  StripFormulas(const Operator& op, const Problem& problem, const std::vector<NodeType>& types,
                const std::vector<NodeId>& roots);

  // Operands come first.
  const std::vector<NodeId>& nodes() const { return nodes_; }
  bool has(NodeId id) const { return slots_[id] >= 0; }
  Strip<Real>& operator[](NodeId id) { return strips_[slots_[id]]; }

  // Computes the first `count` values of a node that is not a leaf.
  void compute(NodeId id, int count);

  // The node's values converted to `type`. They are valid until the next call with that `slot`, 0
  // or 1.
  const Strip<Real>& as(NodeId id, DType type, int count, int slot = 0);

  void require_exact(NodeId id, int count);  // Throws NeedsLongDouble.

  bool any_order = false;  // This and `to_half` are as in Arithmetic.
  bool to_half = false;

 private:
  void combine(NodeId id, int count);

  const Operator& op_;
  const Problem& problem_;
  const std::vector<NodeType>& types_;
  std::vector<NodeId> nodes_;
  std::vector<int> slots_;  // By node.
  std::vector<Strip<Real>> strips_;
};

}  // namespace warpfold::reference

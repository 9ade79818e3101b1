#pragma once

#include <array>
#include <optional>
#include <vector>

#include "operator/typing.hpp"

// Finds how an operator's integers depend on its indices, so that a subscript such as 2 * n + 1 can
// be a stride and not a gather.
namespace warpfold {

struct AffineForm {
  using Coefficients = std::array<std::int64_t, kMaxIndices>;  // By index.

  IndexSet irregular = 0;      // The indices in which the value is not affine.
  IndexSet unknown_steps = 0;  // Those whose coefficient is no small constant.
  Coefficients steps{};        // The coefficients of the others.
  // Whether the value is just `constant`, plus each index times its step, plus each symbolic size
  // times its entry in `sizes`. That sum cannot overflow an i64.
  bool is_exact = false;
  Coefficients sizes{};
  std::int64_t constant = 0;

  // What the value gains when the index rises by one, if that is a constant.
  std::optional<std::int64_t> step(int index) const;

  // Whether the value is sure to be a position along the index, for any symbolic sizes.
  bool stays_within(const Problem& problem, int index) const;
};

// For each node.
std::vector<AffineForm> find_affine_forms(const Operator& op, const Problem& problem,
                                          const std::vector<NodeType>& types);

}  // namespace warpfold

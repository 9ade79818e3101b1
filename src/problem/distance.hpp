#pragma once

#include <algorithm>
#include <cmath>

#include "problem/problem.hpp"

// How similar two problems of one operator are, for choosing the nearest tuned one.
namespace warpfold {

// The indices along which rows run. The operator's axis decides if it has one, since one output may
// reduce over an index that another keeps.
constexpr IndexSet row_indices(const Signature& signature) {
  return signature.axis ? only(*signature.axis) : signature.reduced;
}

// The indices whose sizes vary with the batch: those that rows do not run along, and those that the
// operator declares dynamic, such as a graph's edges.
constexpr IndexSet batch_indices(const Signature& signature) {
  return ~row_indices(signature) | signature.dynamic;
}

inline Extents index_sizes(const Signature& signature, const Problem& problem) {
  Extents sizes;
  for (int i = 0; i < std::ssize(signature.indices); ++i) sizes.push_back(problem.extent(only(i)));
  return sizes;
}

// The distance between two problems, given as a size for each index: the sum of the absolute log2
// ratios of the sizes, with reduced indices weighted more. Only the `judged` indices count.
inline double size_distance(const Extents& a, const Extents& b, IndexSet reduced,
                            IndexSet judged = ~IndexSet{0}) {
  // A row's length affects the best schedule more than the number of rows does.
  constexpr double kReducedWeight = 4;
  const auto doublings = [](std::int64_t size) {
    return std::log2(std::max(static_cast<double>(size), 1.0));
  };
  double total = 0;
  for (int i = 0; i < std::ssize(a); ++i) {
    if (!contains(judged, i)) continue;
    total +=
        (contains(reduced, i) ? kReducedWeight : 1) * std::abs(doublings(a[i]) - doublings(b[i]));
  }
  return total;
}

}  // namespace warpfold

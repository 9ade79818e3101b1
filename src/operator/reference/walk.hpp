#pragma once

#include <optional>
#include <span>
#include <vector>

#include "operator/nodes.hpp"
#include "operator/reference/strip.hpp"

namespace warpfold::reference {

// One evaluation's inputs, and the reductions that it has finished.
template <typename Real>
struct Context {
  Context(const Operator& of, const Problem& on, std::span<const Tensor> inputs);

  IndexSet loops(IndexSet indices) const { return loop_indices(op.signature, indices); }

  const Operator& op;
  const Problem& problem;
  std::span<const Tensor> tensors;
  std::vector<NodeType> types;
  std::optional<Segments> segments;
  Extents offsets;                                   // Of the segments.
  Extents owners;                                    // The segment of each member.
  std::vector<std::vector<Estimate<Real>>> reduced;  // By node: a reduction's results, in C order.
};

// Evaluates some nodes over the points of some dims, which are numbered in C order.
template <typename Real>
class Walk {
 public:
  Walk(const Context<Real>& context, const std::vector<NodeId>& roots, std::vector<int> dims);

  // At `count` points from `first` on, kStrip at most.
  void evaluate(std::int64_t first, int count);
  const Strip<Real>& values(NodeId root, DType type) { return formulas.as(root, type, count_); }

  // Those points lie in runs along the last dim. For each run, calls use(place in the strip, count,
  // offset, step), where the last two say where its elements are in an array with these strides.
  template <typename Use>
  [[gnu::always_inline]] void for_each_run(const Extents& strides, const Use& use) const {
    const std::int64_t step = dims_.empty() ? 0 : strides[dims_.back()];
    const std::int64_t* start = starts_.data();
    for (int first = 0; const int length : lengths_) {
      std::int64_t offset = 0;
      for (const int d : located_) offset += *start++ * strides[d];
      [[clang::always_inline]] use(first, length, offset, step);
      first += length;
    }
  }

  StripFormulas<Real> formulas;

 private:
  void locate(std::int64_t first);
  void compute(NodeId id);
  void load(NodeId id);
  void gather(NodeId id);

  const Context<Real>& c_;
  std::vector<int> dims_;
  // Those, and then the dim of the segments if it follows from their members' dim.
  std::vector<int> located_;
  std::size_t member_ = 0;        // The place of that dim among dims_.
  IndexSet varying_ = 0;          // The indices that may change within a run.
  std::vector<Extents> strides_;  // By node, for an index or a reduction.

  int count_ = 0;
  Extents point_;
  std::vector<int> lengths_;  // Of each run.
  Extents starts_;            // For each run, its first point's coordinates along located_.
};

}  // namespace warpfold::reference

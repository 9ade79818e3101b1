#pragma once

#include <optional>
#include <span>
#include <vector>

#include "operator/nodes.hpp"
#include "operator/reference/strip.hpp"

// Takes the reference through an iteration space, a strip at a time. It turns positions into
// coordinates, and supplies the formulas with their loads, gathers and finished reductions.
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
  Extents offsets;  // Of the segments.
  Extents owners;   // The segment that each element is in.
  // By node: the results of a reduction or a scan, in C order.
  std::vector<std::vector<Estimate<Real>>> reduced;
};

// Evaluates the nodes `roots` at the points of `dims`, which are numbered in C order.
template <typename Real>
class Walk {
 public:
  Walk(const Context<Real>& context, const std::vector<NodeId>& roots, std::vector<int> dims);

  // Evaluates `count` points, at most kStrip, from `first` on.
  void evaluate(std::int64_t first, int count);
  const Strip<Real>& values(NodeId root, DType type) { return formulas.as(root, type, count_); }

  // The evaluated points form runs along the last dim. For each run, calls use(position in the
  // strip, count, offset, step). The last two locate its elements in an array with these strides.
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
  // dims_, and then the segments' dim if it is derived from the dim that they cut.
  std::vector<int> located_;
  std::size_t member_ = 0;        // The position in dims_ of the dim that segments cut.
  IndexSet varying_ = 0;          // The indices that may change within a run.
  std::vector<Extents> strides_;  // By node, for an index or a reduction.

  int count_ = 0;
  Extents point_;
  std::vector<int> lengths_;  // Of each run.
  Extents starts_;            // For each run, its first point's coordinates along located_.
};

}  // namespace warpfold::reference

#pragma once

#include <functional>

#include "lowering/accumulator.hpp"

// When several blocks split a reduction, each leaves its partial results in scratch memory. A
// second kernel merges them in a fixed order, so that no result depends on timing.
namespace warpfold::lowering {

// The scratch memory for some values of each point of `dims`, for each split.
class SplitResults {
 public:
  SplitResults(std::vector<int> dims, int splits) : dims_(std::move(dims)), splits_(splits) {}

  // The point may have further dims. If it is a vector along one of `dims`, that must be the last.
  void save(const Context& c, const Point& point, Expr split, const Tuple& values, Expr predicate);
  Tuple load(const Context& c, const Point& point, Expr split) const;

 private:
  int lanes(const Point& point) const;
  ir::Access access(const Context& c, const Point& point, Expr split, std::size_t buffer) const;

  std::vector<int> dims_;
  int splits_;
  std::vector<std::pair<int, DType>> buffers_;
};

struct SplitMerge {
  std::vector<int> dims;  // There is a result for each of their points. There must be at least one.
  int splits = 1;         // A power of two.
  std::function<Partials(const Point&, Expr split)> load;
  std::function<void(const Point&, const Partials&, Expr exists)> finish;
};

// The threads of the merging kernel's blocks.
int merge_threads(const Target& target);

// Emits that kernel's body, and returns how many blocks it needs.
CountFormula merge_splits(const Context& c, const SplitMerge& task);

}  // namespace warpfold::lowering

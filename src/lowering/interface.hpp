#pragma once

#include <optional>
#include <vector>

#include "ir/builder.hpp"
#include "schedule/stage.hpp"
#include "target/target.hpp"

// The interface between a program's kernels and their caller: the parameters that they take, and
// the guard that records what they assume about sizes, strides and alignment.
namespace warpfold::lowering {

using ir::Builder;
using ir::Expr;

// What a stage's schedule asks of the interface.
struct StageNeeds {
  const Stage& stage;
  int splits = 1;      // How many partial results scratch memory holds for each output.
  Extents capacities;  // By dim: the largest size that its kernels handle. Empty if any will do.
};

// Builds the plan's parameters and guard, and emits reads of them. A static size or stride is
// emitted as a constant.
class Interface {
 public:
  Interface(const std::vector<StageNeeds>& stages, const Target& target, ir::Program& program);

  // For offsets and counts: i32 where that is faster and provably enough.
  DType index_type() const { return index_type_; }
  // For a position along a row.
  DType position_type() const { return position_type_; }
  std::int64_t most_elements() const { return program_.plan.guard.most_elements; }

  Expr size(Builder& b, int dim) const;
  Expr stride(Builder& b, int tensor, int dim) const;
  Expr dense_stride(Builder& b, IndexSet indices, int dim) const;  // Of an array in C order.
  Expr scalar(Builder& b, int item) const;
  const std::vector<Alias>& aliases() const { return program_.plan.aliases; }
  int pointer(int tensor) const { return pointers_[tensor]; }

  // The known alignment of an access of `bytes` bytes at this offset. The guard is tightened to
  // match.
  int alignment(int tensor, Expr offset, int bytes);

  // Adds a scratch buffer of `count` times `each` elements, and returns its parameter's number.
  int add_scratch(DType type, CountFormula count, std::int64_t each, std::string name);

 private:
  int add(Parameter parameter, std::string name, bool read_only = true);
  void add_sizes(const std::vector<StageNeeds>& stages);
  void add_strides(int tensor);
  Expr read(Builder& b, int parameter) const;

  const Stage& stage_;  // Any one: all have the same tensors and dims.
  ir::Program& program_;
  DType index_type_;
  DType position_type_;
  std::vector<int> pointers_;
  std::vector<int> scalars_;
  std::vector<std::optional<int>> sizes_;
};

}  // namespace warpfold::lowering

#pragma once

#include <optional>
#include <vector>

#include "lowering/builder.hpp"
#include "space/geometry.hpp"

namespace warpfold::lowering {

using ir::Builder;
using ir::Expr;

// What a program's kernels are given, and what they assume: the plan's parameters and its guard.
class Interface {
 public:
  Interface(const Geometry& geometry, ir::Program& program);

  // For offsets and counts: i32 where that is faster and provably enough.
  DType index_type() const { return index_type_; }
  // For a position along a row.
  DType position_type() const { return position_type_; }
  std::int64_t most_elements() const { return program_.plan.guard.most_elements; }

  Expr size(Builder& b, int dim) const;
  Expr stride(Builder& b, int tensor, int dim) const;
  Expr scalar(Builder& b, int item) const;
  int pointer(int tensor) const { return pointers_[tensor]; }

  // The alignment of `bytes` bytes at this offset, which the guard then demands.
  int alignment(int tensor, Expr offset, int bytes);

  // A buffer with so many elements for each tile. Gives its parameter.
  int add_scratch(DType type, std::int64_t per_tile);

  // The count of tiles.
  CountFormula tiles() const;

 private:
  int add(Parameter parameter, std::string name, bool read_only = true);
  void add_sizes();
  void add_strides(int tensor);
  Expr read(Builder& b, int parameter) const;

  const Geometry& geometry_;
  const Stage& stage_;
  ir::Program& program_;
  DType index_type_;
  DType position_type_;
  std::vector<int> pointers_;
  std::vector<int> scalars_;
  std::vector<std::optional<int>> sizes_;
};

}  // namespace warpfold::lowering

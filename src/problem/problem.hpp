#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "problem/signature.hpp"
#include "problem/tensor.hpp"

// A problem is an operator with concrete sizes, strides, types and alignment, which TVM calls a
// workload. `bind` makes one from what the user gives, in a canonical form, so that equal work has
// one key in the log.
namespace warpfold {

// One loop of the iteration space: an axis, or several neighbouring axes that are contiguous with
// each other in every tensor.
struct Dim {
  int index = 0;  // The operator's index that it belongs to.
  std::int64_t size = 0;
  bool dynamic = false;  // The size is an argument of the kernel.
};

struct BoundTensor {
  Layout layout;    // As the user sees it.
  Extents strides;  // One for each Dim; 0 where the tensor does not vary.
  bool present = true;
  bool output = false;
  std::vector<IndexSet> gathers;  // As in its declaration.
};

// An operator's signature with everything fixed that a kernel depends on.
struct Problem {
  DType dtype = DType::f32;
  std::vector<Dim> dims;  // Sorted by index, and in C order within one. Axes of size 1 are dropped.
  std::vector<BoundTensor> tensors;
  std::vector<double> scalars;
  std::string label;            // For people: "4096x1024 f32 axis 1".
  std::vector<IndexSet> nests;  // As in the signature. Empty: one nest of every dim.
  // A row's result must not depend on how many rows there are, on its place among them, or on its
  // address.
  bool batch_invariant = false;
  // The kernels take every stride as an argument, and any number of elements. Fallbacks use this.
  bool any_layout = false;

  std::vector<int> dims_of(IndexSet indices) const;
  std::int64_t extent(IndexSet indices) const;

  // The sizes of the dims of each loop nest. A gathered index is in none, since nothing loops over
  // it.
  std::vector<Extents> nest_shapes() const;

  // The minimum number of bytes that a kernel must read and write.
  std::int64_t bytes() const;

  // Identifies the problem in the log. It leaves out the scalars, which are arguments of the
  // kernel.
  std::string key() const;
};

// A problem as the user describes it.
struct ProblemRequest {
  std::map<std::string, Layout> layouts;  // The first input's at least. The rest are contiguous.
  std::set<std::string> omitted;          // Optional inputs that are left out.
  DType dtype = DType::f32;
  std::map<std::string, DType> dtypes;  // Types of individual tensors that are not in `layouts`.
  std::optional<Extents> axes;          // The value of --axis. Absent: the last axis. Empty: all.
  std::map<std::string, std::int64_t> dims;
  std::map<std::string, double> scalars;
  std::set<std::string> dynamic;
  bool batch_invariant = false;  // It makes dynamic each index that no reduction runs over.
};

// Throws InputError where the request does not fit the signature.
Problem bind(const Signature& signature, const ProblemRequest& request);

}  // namespace warpfold

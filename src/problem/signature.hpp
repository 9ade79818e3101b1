#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "problem/dtype.hpp"

// An operator's interface: its indices, tensors and scalars, without its formulas. This is enough
// to bind a problem, so the runtime needs no parser.
namespace warpfold {

// A bit for each of an operator's indices.
using IndexSet = std::uint32_t;

constexpr IndexSet only(int index) { return IndexSet{1} << index; }
constexpr bool contains(IndexSet set, int index) { return (set & only(index)) != 0; }

struct TensorDeclaration {
  std::string name;
  std::vector<int> indices;
  bool output = false;
  std::optional<DType> dtype;      // Absent: the problem's type.
  std::optional<double> fallback;  // Every element's value when an optional input is left out.

  // An index or offsets input holds positions along the index `target`. "col[e]: index(j)" picks
  // positions along j, and "offsets[i + 1]: offsets(e)" cuts e into a segment for each i, as in
  // CSR. Offsets are contiguous, and their target has exactly one Dim.
  enum class Role { data, index, offsets };
  Role role = Role::data;
  int target = 0;

  IndexSet joined = 0;  // Indices that share an axis with the one before, as c does in (g c).
  // If the tensor is only ever gathered, the indices that each gather varies with. They bound how
  // many elements are read.
  std::vector<IndexSet> gathers;
  // For an output with no `dtype`: its type when the problem's is an integer or bool, if that would
  // be too narrow.
  std::optional<DType> for_integers;

  // The tensor's type, unless the user asks for another.
  DType default_dtype(DType problem) const {
    return dtype.value_or(is_float(problem) ? problem : for_integers.value_or(problem));
  }

  IndexSet index_set() const {
    IndexSet set = 0;
    for (const int index : indices) set |= only(index);
    return set;
  }
};

struct ScalarDeclaration {
  std::string name;
  double value = 0;
  bool integer = false;
};

// All that `bind` needs to know of an operator.
struct Signature {
  std::string name;
  std::vector<std::string> indices;
  std::vector<TensorDeclaration> tensors;  // Inputs, then outputs.
  std::vector<ScalarDeclaration> scalars;
  std::optional<int> axis;  // The index that --axis binds.
  IndexSet reduced = 0;     // Indices that some reduction runs over.
  IndexSet counted = 0;     // Indices whose value or extent is used.
  IndexSet searched = 0;    // Indices that an argmin or argmax runs over, which cannot be empty.
  std::optional<int> rest;  // The index written s..., which takes the first input's spare axes.
  IndexSet dynamic = 0;     // Indices whose size is symbolic without being asked.
  IndexSet gathered = 0;    // Indices that some gather supplies.
  std::vector<IndexSet> nests;  // The indices that each reduction and output loops over together.
  // By index: the size that the operator fixes, such as that of a quantised block, or else 0. It
  // may be empty.
  std::vector<std::int64_t> sizes;

  std::int64_t fixed_size(int index) const { return index < std::ssize(sizes) ? sizes[index] : 0; }
};

}  // namespace warpfold

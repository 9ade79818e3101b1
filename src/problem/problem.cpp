#include "problem/problem.hpp"

#include <fmt/format.h>

namespace warpfold {

std::vector<int> Problem::dims_of(IndexSet indices) const {
  std::vector<int> found;
  for (int d = 0; d < std::ssize(dims); ++d) {
    if (contains(indices, dims[d].index)) found.push_back(d);
  }
  return found;
}

std::int64_t Problem::extent(IndexSet indices) const {
  std::int64_t count = 1;
  for (const Dim& dim : dims) count *= contains(indices, dim.index) ? dim.size : 1;
  return count;
}

std::int64_t Problem::bytes() const {
  std::int64_t total = 0;
  for (const BoundTensor& tensor : tensors) {
    if (!tensor.present || tensor.layout.elements() == 0) continue;
    std::int64_t count = size_of(tensor.layout.dtype);
    for (std::size_t d = 0; d < dims.size(); ++d) {
      count *= tensor.strides[d] != 0 ? dims[d].size : 1;
    }
    total += count;
  }
  return total;
}

std::string Problem::key() const {
  std::string text(name(dtype));
  for (const Dim& dim : dims) {
    text += fmt::format(" i{}={}{}", dim.index, dim.size, dim.dynamic ? "?" : "");
  }
  for (const BoundTensor& tensor : tensors) {
    text += !tensor.present ? " absent"
                            : fmt::format(" {}[{}]@{}", name(tensor.layout.dtype),
                                          fmt::join(tensor.strides, ","), tensor.layout.alignment);
  }
  return text;
}

}  // namespace warpfold

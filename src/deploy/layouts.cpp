#include "deploy/layouts.hpp"

#include <algorithm>
#include <set>

namespace warpfold {
namespace {

// Gives the tensor's layout an axis for each of the dims, with that dim's stride.
void match_layout(Problem& problem, int t, const std::vector<int>& dims) {
  BoundTensor& tensor = problem.tensors[t];
  tensor.layout.shape.clear();
  tensor.layout.strides.clear();
  for (const int d : dims) {
    tensor.layout.shape.push_back(problem.dims[d].size);
    tensor.layout.strides.push_back(tensor.strides[d]);
  }
}

// The elements in one point of the tensor's dynamic dims.
std::int64_t static_elements(const Problem& problem, int t) {
  std::int64_t count = 1;
  for (const int d : dims_inner_first(problem, t))
    count *= problem.dims[d].dynamic ? 1 : problem.dims[d].size;
  return count;
}

}  // namespace

std::vector<int> dims_inner_first(const Problem& problem, int tensor) {
  const Extents& strides = problem.tensors[tensor].strides;
  std::vector<int> dims;
  for (int d = 0; d < std::ssize(strides); ++d) {
    if (strides[d] != 0) dims.push_back(d);
  }
  std::ranges::sort(dims, {},
                    [&](int d) { return std::pair(std::abs(strides[d]), problem.dims[d].size); });
  return dims;
}

void pack(Problem& problem, int tensor, const std::vector<int>& inner_first) {
  std::int64_t stride = 1;
  for (const int d : inner_first) {
    problem.tensors[tensor].strides[d] = stride;
    stride *= problem.dims[d].size;
  }
  match_layout(problem, tensor, inner_first);
}

bool interleave(Problem& problem, const std::vector<int>& tensors) {
  const auto element_bytes = [&](int t) { return size_of(problem.tensors[t].layout.dtype); };
  std::int64_t record = 0;
  for (const int t : tensors) record += static_elements(problem, t) * element_bytes(t);
  if (std::ranges::any_of(tensors, [&](int t) { return record % element_bytes(t) != 0; }))
    return false;
  for (const int t : tensors) {
    const std::vector<int> dims = dims_inner_first(problem, t);
    std::int64_t stride = record / element_bytes(t);
    for (const int d : dims) {
      if (!problem.dims[d].dynamic) continue;
      problem.tensors[t].strides[d] = stride;
      stride *= problem.dims[d].size;
    }
    match_layout(problem, t, dims);
    problem.tensors[t].layout.alignment = element_bytes(t);
  }
  return true;
}

void separate_strides(Problem& problem) {
  std::set<std::int64_t> taken;
  for (int t = 0; t < std::ssize(problem.tensors); ++t) {
    const std::vector<int> dims = dims_inner_first(problem, t);
    if (dims.empty()) continue;
    Extents& strides = problem.tensors[t].strides;
    bool is_argument = false;
    std::int64_t span = 0;
    for (const int d : dims) {
      if (is_argument) {
        strides[d] = span;
        while (!taken.insert(strides[d]).second) strides[d] += kFullAlignment;
      }
      is_argument = is_argument || problem.dims[d].dynamic;
      span = strides[d] * problem.dims[d].size;
    }
    match_layout(problem, t, dims);
  }
}

}  // namespace warpfold

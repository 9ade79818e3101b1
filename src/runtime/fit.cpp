#include "runtime/fit.hpp"

#include <algorithm>
#include <map>

#include "problem/axes.hpp"
#include "runtime/element_types.hpp"

namespace warpfold {
namespace {

constexpr int kSpare = -1;

// For each of the plan's dims, the problem's dim that is mapped to it, or kSpare for a padding dim
// of size 1.
using Placement = std::vector<int>;

Problem padded(const Plan& plan, const Problem& problem, const Placement& placement) {
  const Guard& guard = plan.guard;
  // A spare dim has size 1, so its stride is unused and can be whatever the guard wants. If the
  // guard makes it a kernel parameter, it must equal the real strides that share that parameter.
  std::map<int, std::int64_t> parameters;
  for (std::size_t t = 0; t < guard.tensors.size(); ++t) {
    for (std::size_t d = 0; d < placement.size(); ++d) {
      const std::optional<int> parameter = guard.tensors[t].strides[d].parameter;
      if (parameter && placement[d] != kSpare) {
        parameters.emplace(*parameter, problem.tensors[t].strides[placement[d]]);
      }
    }
  }
  const auto spare_stride = [&](const Guard::Stride& wanted) {
    return wanted.parameter ? parameters.emplace(*wanted.parameter, wanted.multiple).first->second
                            : wanted.value;
  };

  Problem result = problem;
  result.dims.clear();
  for (BoundTensor& tensor : result.tensors) tensor.strides.clear();
  for (std::size_t d = 0; d < placement.size(); ++d) {
    const int own = placement[d];
    result.dims.push_back({guard.sizes[d].index, own == kSpare ? 1 : problem.dims[own].size});
    for (std::size_t t = 0; t < guard.tensors.size(); ++t) {
      result.tensors[t].strides.push_back(own == kSpare ? spare_stride(guard.tensors[t].strides[d])
                                                        : problem.tensors[t].strides[own]);
    }
  }
  return result;
}

struct Search {
  const Plan& plan;
  const Problem& problem;
  bool alike;
  std::string& refusal;
  std::vector<int> real;  // The problem's dims, except those of size 1.
  Placement placement;

  // Maps the first `count` real dims, in order, onto the plan's first `slots` dims. It tries the
  // innermost positions first, and backtracks.
  std::optional<Problem> place(std::size_t count, std::size_t slots) {
    if (count > slots) return std::nullopt;
    if (slots == 0) {
      Problem candidate = padded(plan, problem, placement);
      const std::optional<std::string> reason = plan.refusal(candidate);
      if (!reason) return candidate;
      refusal = *reason;
      return std::nullopt;
    }
    const Guard::Size& allowed = plan.guard.sizes[slots - 1];
    const auto allows = [&](std::int64_t size) {
      return size >= allowed.least && size <= allowed.most;
    };
    if (count > 0) {
      const Dim& dim = problem.dims[real[count - 1]];
      if ((alike || dim.index == allowed.index) && allows(dim.size)) {
        placement[slots - 1] = real[count - 1];
        if (auto found = place(count - 1, slots - 1)) return found;
      }
    }
    placement[slots - 1] = kSpare;
    return allows(1) ? place(count, slots - 1) : std::nullopt;
  }
};

}  // namespace

std::optional<Problem> fit(const Plan& plan, const Signature& signature, const Problem& problem,
                           std::string& refusal) {
  if (!has_types_of(plan, problem)) {
    refusal = "it is for other types";
    return std::nullopt;
  }
  refusal = "it is for other sizes or fewer axes";
  Search search{plan, problem, indices_are_alike(signature), refusal};
  for (int d = 0; d < std::ssize(problem.dims); ++d) {
    if (problem.dims[d].size != 1) search.real.push_back(d);
  }
  search.placement.resize(plan.guard.sizes.size());
  if (auto found = search.place(search.real.size(), search.placement.size())) return found;

  // An index with no elements needs only one dim of size 0, whatever its other axes are.
  const auto is_redundant = [&](int d) {
    const std::vector<int> dims = problem.dims_of(only(problem.dims[d].index));
    const auto empty =
        std::ranges::find(dims, 0, [&](int each) { return problem.dims[each].size; });
    return empty != dims.end() && *empty != d;
  };
  if (std::erase_if(search.real, is_redundant) == 0) return std::nullopt;
  return search.place(search.real.size(), search.placement.size());
}

}  // namespace warpfold

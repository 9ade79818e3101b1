#pragma once

#include <optional>
#include <vector>

#include "problem/plan.hpp"

// Problems that stand for many: kernels compiled for them serve what nobody tuned.
namespace warpfold {

// The same rows, dense, and as many of them whatever the problem had. Only for choosing a schedule.
Problem with_usual_batch(const Signature& signature, Problem problem);

// With a dynamic size for each index but those of a row. Absent if it has that already.
std::optional<Problem> with_any_batch(const Signature& signature, const Problem& problem);

// With each tensor aligned only as its elements are.
Problem with_any_address(Problem problem);

// The element types of an operator's tensors, and which inputs are there.
struct Variant {
  DType dtype = DType::f32;
  std::vector<DType> dtypes;  // By tensor, as is the next.
  std::vector<bool> present;

  auto operator<=>(const Variant&) const = default;
};

Variant variant_of(const Problem& problem);
Variant plain_variant(const Signature& signature, DType dtype);

// The variant, with its integer inputs in either width, and with its optional inputs there or not.
std::vector<Variant> related_variants(const Signature& signature, const Variant& variant);

struct Fallback {
  Problem problem;  // Every size is dynamic.
  int rank = 0;     // The lower, the fewer problems it takes, and the faster it is for those.
  std::vector<Guard::Size> limits;  // By dim, if its schedule suits only some sizes.
};

// Together they take any shape and layout. Throws InputError if the operator cannot have the types.
std::vector<Fallback> list_fallbacks(const Signature& signature, const Variant& variant, bool gpu);

// Those for a reduction over no elements, in which an index has size 0 and yet an output has not.
std::vector<Fallback> list_empty_fallbacks(const Signature& signature, const Variant& variant);

}  // namespace warpfold
